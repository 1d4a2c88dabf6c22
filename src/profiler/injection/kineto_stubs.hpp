#pragma once

#include <memory>
#include <vector>

#include "base/os/loaded_library.hpp"

namespace gpuscope::injection {

// While this exists, PyTorch's calls of CUPTI do nothing, and succeed.
//
// Kineto, PyTorch's profiler, uses CUPTI even to record the host alone. If it finds CUPTI taken
// when it first starts, it never records a GPU again in that process. If it has started before, it
// takes CUPTI's records for itself.
class KinetoStubs {
 public:
  // Throws std::system_error.
  KinetoStubs();

 private:
  struct Restore {
    os::LoadedLibrary::Import import;
    void operator()(void* original) const;
  };

  std::vector<std::unique_ptr<void, Restore>> originals_;
};

}  // namespace gpuscope::injection
