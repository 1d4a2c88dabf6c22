#include "timer/cupti_users.hpp"

#include <algorithm>

#include "base/os/loaded_library.hpp"
#include "base/text.hpp"

namespace gpuscope::timer {

bool has_cupti_user_besides_pytorch() {
  return std::ranges::any_of(os::LoadedLibrary::all(), [](const os::LoadedLibrary& library) {
    return !contains_any(library.path(), {"/torch/", "/libtorch"}) && library.needs("libcupti");
  });
}

}  // namespace gpuscope::timer
