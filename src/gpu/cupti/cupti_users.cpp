#include "gpu/cupti/cupti_users.hpp"

#include <string_view>

#include "base/os/loaded_library.hpp"

namespace gpuscope::gpu {

bool has_cupti_user_besides_pytorch() {
  bool has_user = false;
  os::LoadedLibrary::for_each([&](const os::LoadedLibrary& library) {
    const std::string_view path = library.path();
    const bool is_pytorchs = path.find("/torch/") != std::string_view::npos ||
                             path.find("/libtorch") != std::string_view::npos;
    has_user = has_user || (!is_pytorchs && library.needs("libcupti"));
  });
  return has_user;
}

}  // namespace gpuscope::gpu
