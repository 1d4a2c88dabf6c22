#pragma once

#include <string>

#include "base/os/scratch.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {

// Where a program's writes go: a folder in TMPDIR, and one in /dev/shm, through which loaders pass
// every batch. They go with this object.
class UpperFolders {
 public:
  // Throws Error.
  UpperFolders();
  UpperFolders(const UpperFolders&) = delete;
  UpperFolders(UpperFolders&&) = delete;
  UpperFolders& operator=(const UpperFolders&) = delete;
  UpperFolders& operator=(UpperFolders&&) = delete;
  ~UpperFolders() { remove(); }

  View::Layers make_layers() const;
  void remove() const;

 private:
  os::ScratchFolder scratch_;
  std::string for_disk_;
  std::string for_memory_;
};

}  // namespace gpuscope::tune
