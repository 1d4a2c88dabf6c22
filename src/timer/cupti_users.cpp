#include "timer/cupti_users.hpp"

#include "base/os/loaded_library.hpp"
#include "base/text.hpp"

namespace gpuscope::timer {

bool has_cupti_user_besides_pytorch() {
  bool has_user = false;
  os::LoadedLibrary::for_each([&](const os::LoadedLibrary& library) {
    has_user = has_user || (!contains_any(library.path(), {"/torch/", "/libtorch"}) &&
                            library.needs("libcupti"));
  });
  return has_user;
}

}  // namespace gpuscope::timer
