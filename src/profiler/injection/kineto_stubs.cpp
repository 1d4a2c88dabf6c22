#include "profiler/injection/kineto_stubs.hpp"

#include <cupti.h>

#include <cerrno>
#include <system_error>
#include <tuple>

namespace gpuscope::injection {
namespace {

template <CUptiResult kResult>
CUptiResult cupti_stub() {
  return kResult;
}

}  // namespace

void KinetoStubs::Restore::operator()(void* original) const {
  std::ignore = import.redirect(original);
}

KinetoStubs::KinetoStubs() {
  os::LoadedLibrary::for_each([&](const os::LoadedLibrary& library) {
    if (!library.is_named("libtorch")) {
      return;
    }
    for (const os::LoadedLibrary::Import& import : library.imports("cupti")) {
      // Such as cuptiGetVersion, whose answers Kineto keeps.
      if (import.name.starts_with("cuptiGet")) {
        continue;
      }
      // With TEARDOWN_CUPTI=1, Kineto would wait for ever for that domain's first callback.
      const auto stub = import.name == "cuptiEnableDomain" ? cupti_stub<CUPTI_ERROR_NOT_INITIALIZED>
                                                           : cupti_stub<CUPTI_SUCCESS>;
      originals_.emplace_back(*import.slot, Restore{import});
      if (!import.redirect(reinterpret_cast<void*>(stub))) {
        throw std::system_error(errno, std::generic_category(),
                                "PyTorch's profiler could not be kept from CUPTI");
      }
    }
  });
}

}  // namespace gpuscope::injection
