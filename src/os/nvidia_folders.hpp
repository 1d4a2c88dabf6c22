#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

// Where NVIDIA's libraries may lie. The loader is told of few of these places.
namespace gpuscope::os {

// The Python whose packages count: that of GPUSCOPE_PYTHON, which the wheel's command sets.
std::string users_python();

// The folders of NVIDIA's wheels that it has. The first call runs it.
const std::vector<std::filesystem::path>& nvidia_wheel_folders();

// Offers each folder, the best first, until `accept` takes one. An empty path stands for wherever
// the loader looks. False if none was taken.
bool search_nvidia_folders(const std::function<bool(const std::filesystem::path&)>& accept);

}  // namespace gpuscope::os
