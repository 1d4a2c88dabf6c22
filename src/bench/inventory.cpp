#include "bench/inventory.hpp"

#include "backends/nvidia_libraries.hpp"
#include "backends/plugins.hpp"
#include "bench/system.hpp"
#include "support/version.hpp"

namespace gpuscope::bench {
namespace {

void add_family(Inventory& inventory, const std::string& family, const Maybe<Plugin*>& plugin) {
  try {
    for (const DeviceInfo& device : (*plugin)->devices()) {
      const MaybeSensors sensors = sensors_of(device);
      inventory.devices.push_back(describe_system(device, (*plugin)->versions(), sensors));
      if (device.gpu && !sensors) {
        inventory.missing.push_back({.what = device.id + " power", .remedy = sensors.reason()});
      }
    }
  } catch (const Error& error) {
    inventory.missing.push_back({.what = family, .remedy = error.what()});
  }
}

// Also when cuBLAS is missing, so that all can be installed in one go.
void add_missing_libraries(Inventory& inventory, int major) {
  const auto require = [&](const char* what, const Maybe<os::Library>& library) {
    if (!library) {
      inventory.missing.push_back({.what = what, .remedy = library.reason()});
    }
  };
  require("Convolutions and flash attention", open_cudnn());
  if (inventory.devices.size() > 1) {
    require("Collectives", open_nccl());
  }
  if (!open_nvidia(NvidiaLibrary::cupti, 12) && !open_nvidia(NvidiaLibrary::cupti, 13)) {
    require("Profiling", Missing{not_found(NvidiaLibrary::cupti, major)});
  }
}

}  // namespace

Inventory take_inventory() {
  Inventory inventory{.version = version()};
  add_family(inventory, "GPU", load_cuda_plugin());
  if (const std::optional<int> major = cuda_major()) {
    add_missing_libraries(inventory, *major);
  }
  add_family(inventory, "CPU", load_cpu_plugin());
  return inventory;
}

}  // namespace gpuscope::bench
