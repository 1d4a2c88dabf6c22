// The allocator is in libc10_cuda.so and reports to two functions of libc10.so, so the calls can be
// redirected in the first one's global offset table. The mangled names fix the signatures, which
// makes this safe with any release. PyTorch's own allocation history costs a launch-bound loop up
// to 5%, can be read only under the GIL, and may be in use by the program.

#include "profiler/injection/pytorch_allocator.hpp"

#include <dlfcn.h>

#include <cstddef>

#include "base/os/loaded_library.hpp"

namespace gpuscope::injection {
namespace {

// As c10::Device.
struct TorchDevice {
  std::int8_t type;
  std::int8_t index;
};

struct AllocatorHooks {
  void (*listener)(const AllocatorReport&) = nullptr;
  void (*report_use)(void*, std::int64_t, std::size_t, std::size_t, TorchDevice) = nullptr;
  void (*report_failure)(std::int64_t, std::size_t, std::size_t, TorchDevice) = nullptr;
};

AllocatorHooks& allocator_hooks() {
  static AllocatorHooks hooks;
  return hooks;
}

void on_use(void* address, std::int64_t bytes, std::size_t allocated_bytes,
            std::size_t reserved_bytes, TorchDevice device) {
  allocator_hooks().listener({reinterpret_cast<std::uintptr_t>(address), bytes,
                              static_cast<std::int64_t>(allocated_bytes),
                              static_cast<std::int64_t>(reserved_bytes), device.index});
  allocator_hooks().report_use(address, bytes, allocated_bytes, reserved_bytes, device);
}

void on_failure(std::int64_t bytes, std::size_t allocated_bytes, std::size_t reserved_bytes,
                TorchDevice device) {
  allocator_hooks().listener({0, bytes, static_cast<std::int64_t>(allocated_bytes),
                              static_cast<std::int64_t>(reserved_bytes), device.index, true});
  allocator_hooks().report_failure(bytes, allocated_bytes, reserved_bytes, device);
}

template <class Function>
bool redirect(void* library, const char* name, Function* ours, Function*& theirs) {
  theirs = reinterpret_cast<Function*>(::dlsym(library, name));
  bool has_slot = false;
  os::LoadedLibrary::for_each([&](const os::LoadedLibrary& loaded) {
    if (theirs != nullptr && loaded.is_named("libc10_cuda")) {
      for (const os::LoadedLibrary::Import& import : loaded.imports(name)) {
        has_slot = import.redirect(reinterpret_cast<void*>(ours)) || has_slot;
      }
    }
  });
  return has_slot;
}

}  // namespace

bool listen_to_pytorchs_allocator(void (*listener)(const AllocatorReport& report)) {
  // It is never closed, as its table now leads here.
  void* const library = ::dlopen("libc10_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  AllocatorHooks& hooks = allocator_hooks();
  hooks.listener = listener;
  const bool is_heard = library != nullptr &&
                        redirect(library, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
                                 on_use, hooks.report_use);
  if (is_heard) {
    redirect(library, "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", on_failure,
             hooks.report_failure);
  }
  // What was not found must not turn up in the program's own call of this.
  ::dlerror();
  return is_heard;
}

}  // namespace gpuscope::injection
