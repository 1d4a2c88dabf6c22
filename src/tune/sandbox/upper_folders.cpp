#include "tune/sandbox/upper_folders.hpp"

#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

namespace gpuscope::tune {
namespace {

// With all that it holds, folders without permissions too.
void remove_upper_folder(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::remove_all(folder, error);
  if (!error) {
    return;
  }
  for (std::vector<fs::path> waiting{folder}; !waiting.empty();) {
    const fs::path next = std::move(waiting.back());
    waiting.pop_back();
    ::chmod(next.c_str(), S_IRWXU);
    for (fs::directory_iterator entry(next, error), end; entry != end; entry.increment(error)) {
      if (fs::is_directory(entry->symlink_status(error))) {
        waiting.push_back(entry->path());
      }
    }
  }
  fs::remove_all(folder, error);
}

}  // namespace

UpperFolders::UpperFolders() : for_disk_(std::filesystem::canonical(scratch_.path())) {
  std::error_code ignored;
  if (std::string name = "/dev/shm/gpuscope-XXXXXX";
      !std::filesystem::is_symlink("/dev/shm", ignored) && ::mkdtemp(name.data()) != nullptr) {
    for_memory_ = name;
  }
}

View::Layers UpperFolders::make_layers() const {
  // One level down, since an upper folder takes the permissions of the one that it mirrors.
  View::Layers layers{for_disk_ + "/upper", for_memory_.empty() ? "" : for_memory_ + "/upper"};
  for (const std::string& folder : {layers.upper, layers.shared_memory_upper}) {
    if (!folder.empty()) {
      std::filesystem::create_directory(folder);
    }
  }
  return layers;
}

void UpperFolders::remove() const {
  remove_upper_folder(for_disk_);
  if (!for_memory_.empty()) {
    remove_upper_folder(for_memory_);
  }
}

}  // namespace gpuscope::tune
