#include "base/os/loaded_library.hpp"

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <stdexcept>

namespace gpuscope::os {
namespace {

TEST(LoadedLibrary, IsNotUnloadedWhileItIsRead) {
  void* const handle = ::dlopen("libBrokenLocale.so.1", RTLD_NOW);  // Of glibc, and needed by none.
  ASSERT_NE(handle, nullptr);
  std::future<int> closed;
  LoadedLibrary::for_each([&](const LoadedLibrary& library) {
    if (library.is_named("libBrokenLocale")) {
      closed = std::async(std::launch::async, ::dlclose, handle);
      ASSERT_EQ(closed.wait_for(std::chrono::milliseconds(50)), std::future_status::timeout);
      EXPECT_TRUE(library.needs("libc.so"));
    }
  });
  EXPECT_EQ(closed.get(), 0);
}

TEST(LoadedLibrary, AFailureReachesTheCaller) {
  const auto refuse = [](const LoadedLibrary& /*library*/) { throw std::runtime_error("no"); };
  EXPECT_THROW(LoadedLibrary::for_each(refuse), std::runtime_error);
}

}  // namespace
}  // namespace gpuscope::os
