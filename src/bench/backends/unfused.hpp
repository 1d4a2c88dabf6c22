#pragma once

#include <vector>

#include "bench/backends/backend.hpp"

namespace gpuscope {

// The backend's norm, followed by each of its kernels for the Linear.
std::vector<Kernel> lower_unfused(const op::LayerNormLinear& both, Backend& backend);

}  // namespace gpuscope
