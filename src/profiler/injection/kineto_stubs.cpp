#include "profiler/injection/kineto_stubs.hpp"

#include <cupti.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <tuple>

namespace gpuscope::injection {
namespace {

template <CUptiResult kResult>
CUptiResult cupti_stub() {
  return kResult;
}

bool redirect(const os::LoadedLibrary::Import& import, void* function) {
  const auto page_bytes = static_cast<std::size_t>(::getpagesize());
  char* const page = reinterpret_cast<char*>(import.slot) -
                     reinterpret_cast<std::uintptr_t>(import.slot) % page_bytes;
  if (import.is_read_only && ::mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) {
    return false;
  }
  *import.slot = function;
  return !import.is_read_only || ::mprotect(page, page_bytes, PROT_READ) == 0;
}

}  // namespace

void KinetoStubs::Restore::operator()(void* original) const {
  std::ignore = redirect(import, original);
}

KinetoStubs::KinetoStubs() {
  for (const os::LoadedLibrary& library : os::LoadedLibrary::all()) {
    if (library.path().find("/libtorch") == std::string_view::npos) {
      continue;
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
      if (!redirect(import, reinterpret_cast<void*>(stub))) {
        throw std::system_error(errno, std::generic_category(),
                                "PyTorch's profiler could not be kept from CUPTI");
      }
    }
  }
}

}  // namespace gpuscope::injection
