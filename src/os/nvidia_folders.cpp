#include "os/nvidia_folders.hpp"

#include <algorithm>

#include "os/files.hpp"
#include "os/library.hpp"
#include "os/process.hpp"
#include "os/scratch.hpp"
#include "os/tool.hpp"
#include "support/errors.hpp"
#include "support/text.hpp"

namespace gpuscope::os {
namespace {

namespace fs = std::filesystem;
using Folders = std::vector<fs::path>;

// A relative folder would load a library from wherever the command happens to be run.
Folders absolute_folders(const std::string& list, std::string_view separators) {
  Folders folders;
  for (const std::string& word : split(list, separators)) {
    if (word.starts_with('/')) {
      folders.emplace_back(word);
    }
  }
  return folders;
}

Folders folders_in_variable(const char* name) {
  return absolute_folders(environment_variable(name).value_or(""), ":");
}

Folders python_search_path() try {
  const ScratchFolder scratch;
  const fs::path answer = scratch.path() / "answer";
  run_tool(users_python(), {"-c", "import sys; print(*sys.path, sep='\\n')"}, answer);
  return absolute_folders(read_file(answer).value_or(""), "\n");
} catch (const Error&) {
  return {};
}

Folders toolkit_library_folders() {
  Folders roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    std::ranges::copy(folders_in_variable(variable), std::back_inserter(roots));
  }
  for (const fs::path& folder : folders_in_variable("PATH")) {
    std::error_code absent;
    if (const fs::path nvcc = fs::canonical(folder / "nvcc", absent); !absent) {
      roots.push_back(nvcc.parent_path().parent_path());
    }
  }
  roots.insert(roots.end(),
               {"/usr/local/cuda", "/usr/local/cuda-13", "/usr/local/cuda-12", "/opt/cuda"});
  Folders folders;
  for (const fs::path& root : roots) {
    folders.insert(folders.end(), {root / "lib64", root / "lib", root / "extras/CUPTI/lib64"});
  }
  return folders;
}

}  // namespace

std::string users_python() {
  const std::string named = environment_variable("GPUSCOPE_PYTHON").value_or("");
  return named.empty() ? "python3" : named;
}

const Folders& nvidia_wheel_folders() {
  static const Folders kFound = [] {
    Folders folders;
    for (const fs::path& site : python_search_path()) {
      // CUDA 13's wheels share a folder, and some builds of PyTorch hold the libraries themselves.
      for (const char* below : {"nvidia/cu13", "nvidia/cublas", "nvidia/cuda_cupti",
                                "nvidia/cuda_nvrtc", "nvidia/cudnn", "nvidia/nccl", "torch"}) {
        if (std::error_code absent; fs::is_directory(site / below / "lib", absent)) {
          folders.push_back(site / below / "lib");
        }
      }
    }
    return folders;
  }();
  return kFound;
}

bool search_nvidia_folders(const std::function<bool(const fs::path&)>& accept) {
  const auto among = [&](const Folders& folders) { return std::ranges::any_of(folders, accept); };
  // A Python that was named comes before the machine, so that bench measures with the libraries
  // that its PyTorch runs on.
  const bool is_named = environment_variable("GPUSCOPE_PYTHON").has_value();
  return among(folders_in_variable("LD_LIBRARY_PATH")) ||
         (is_named && among(nvidia_wheel_folders())) ||
         among({own_library_folder() / "nvidia", ""}) || among(toolkit_library_folders()) ||
         (!is_named && among(nvidia_wheel_folders()));
}

}  // namespace gpuscope::os
