#include "backends/plugins.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "os/library.hpp"
#include "os/process.hpp"
#include "support/text.hpp"

namespace gpuscope {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCudaPluginPrefix = "libgpuscope-cuda";

Maybe<Plugin*> plugin_in(const os::Library& library) {
  auto* const entry = library.find<decltype(gpuscope_plugin)>("gpuscope_plugin");
  if (entry == nullptr) {
    return Missing{"a backend of gpuscope is damaged; install gpuscope again"};
  }
  return entry();
}

// The CUDA major versions that this installation has a backend for, newest first.
std::vector<int> built_cuda_majors() {
  std::vector<int> majors;
  for (const auto& entry : fs::directory_iterator(os::own_library_folder())) {
    const std::string stem = entry.path().stem();
    if (stem.starts_with(kCudaPluginPrefix)) {
      if (const auto major = parse_integer(stem.substr(kCudaPluginPrefix.size()))) {
        majors.push_back(static_cast<int>(*major));
      }
    }
  }
  std::ranges::sort(majors, std::greater{});
  return majors;
}

// The newest CUDA that the driver can run, asked of the driver itself: a runtime that is too new
// for it cannot tell an old driver from none.
Maybe<int> driver_cuda_version() {
  const auto driver = os::Library::open("libcuda.so.1");
  if (!driver) {
    return Missing{
        "no NVIDIA driver was found (libcuda.so.1); install one, or start the container with "
        "--gpus all"};
  }
  int version = 0;
  auto* const get_version = driver->find<int(int*)>("cuDriverGetVersion");
  if (get_version == nullptr || get_version(&version) != 0) {
    return Missing{
        "the libcuda.so.1 that was found is the toolkit's stub, not a driver; take its 'stubs' "
        "folder out of LD_LIBRARY_PATH, or install the NVIDIA driver"};
  }
  return version;
}

std::string driver_too_old(int driver_version, int major) {
  const std::string supported = cuda_version_text(driver_version);
  if (major == 13 && driver_version >= 12000) {
    return fmt::format(
        "the NVIDIA driver runs CUDA up to {} but this build needs 13; update it to 580 or newer, "
        "or build with `make CUDA=12`",
        supported);
  }
  return fmt::format(
      "the NVIDIA driver runs CUDA up to {} but this build needs {}; update it to {} or newer",
      supported, major, major == 12 ? 525 : 580);
}

// Looks where the loader does, then in the toolkits that it is often not told about.
Maybe<os::Library> open_nvidia_library(const std::string& name) {
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const auto root = os::environment_variable(variable); root && !root->empty()) {
      roots.emplace_back(*root);
    }
  }
  roots.insert(roots.end(), {"/usr/local/cuda", "/usr/local/cuda-13", "/usr/local/cuda-12"});
  Maybe<os::Library> library = os::Library::open(name);
  for (const fs::path& root : roots) {
    for (const char* folder : {"lib64", "lib"}) {
      if (!library) {
        library = os::Library::open(root / folder / name);
      }
    }
  }
  return library;
}

Maybe<Plugin*> load_cuda_plugin_for(int major) {
  const fs::path file = os::own_library_folder() / fmt::format("{}{}.so", kCudaPluginPrefix, major);
  const std::string cublas = fmt::format("libcublasLt.so.{}", major);
  auto plugin = os::Library::open(file);
  if (!plugin && plugin.reason().starts_with(cublas)) {
    if (!open_nvidia_library(cublas)) {
      return Missing{fmt::format(
          "cuBLAS ({}) was not found; install the CUDA {} toolkit, or add the folder that holds "
          "it to LD_LIBRARY_PATH",
          cublas, major)};
    }
    plugin = os::Library::open(file);
  }
  if (!plugin) {
    return Missing{
        fmt::format("the CUDA backend did not load ({}); install gpuscope again", plugin.reason())};
  }
  return plugin_in(*plugin);
}

}  // namespace

Maybe<Plugin*> load_cpu_plugin() {
  const auto plugin = os::Library::open(os::own_library_folder() / "libgpuscope-cpu.so");
  if (!plugin) {
    return Missing{
        fmt::format("the CPU backend did not load ({}); install gpuscope again", plugin.reason())};
  }
  return plugin_in(*plugin);
}

Maybe<Plugin*> load_cuda_plugin() {
  const Maybe<int> driver_version = driver_cuda_version();
  if (!driver_version) {
    return Missing{driver_version.reason()};
  }
  const std::vector<int> majors = built_cuda_majors();
  if (majors.empty()) {
    return Missing{"this build has no CUDA backend; build it again with `make CUDA=on`"};
  }
  Maybe<Plugin*> plugin = Missing{driver_too_old(*driver_version, majors.back())};
  for (const int major : majors) {
    if (!plugin && major <= *driver_version / 1000) {
      plugin = load_cuda_plugin_for(major);
    }
  }
  return plugin;
}

Maybe<os::Library> open_nccl() {
  Maybe<os::Library> library = open_nvidia_library("libnccl.so.2");
  if (!library) {
    return Missing{
        "NCCL (libnccl.so.2) was not found; install it, or add the folder that holds it to "
        "LD_LIBRARY_PATH (PyTorch's is site-packages/nvidia/nccl/lib)"};
  }
  return library;
}

Maybe<os::Library> open_cudnn() {
  // libcudnn.so.9 only forwards to the others, and aborts the process if this one is missing.
  Maybe<os::Library> library = open_nvidia_library("libcudnn_graph.so.9");
  if (library) {
    library = open_nvidia_library("libcudnn.so.9");
  }
  if (!library) {
    return Missing{
        "cuDNN 9 (libcudnn.so.9) was not found; install it, or add the folder that holds it to "
        "LD_LIBRARY_PATH"};
  }
  return library;
}

Maybe<std::string> cudnn_version() {
  const auto library = open_cudnn();
  auto* const get_version = library ? library->find<std::size_t()>("cudnnGetVersion") : nullptr;
  if (get_version == nullptr) {
    return Missing{library ? "libcudnn.so.9 is damaged; install cuDNN again" : library.reason()};
  }
  const std::size_t version = get_version();
  return fmt::format("{}.{}.{}", version / 10000, version % 10000 / 100, version % 100);
}

}  // namespace gpuscope
