#include "bench/backends/unfused.hpp"

#include <fmt/format.h>

namespace gpuscope {

std::vector<Kernel> lower_unfused(const op::LayerNormLinear& both, Backend& backend) {
  const Kernel norm = backend.lower(both.norm()).at(0);
  std::vector<Kernel> kernels = backend.lower(both.linear());
  for (Kernel& kernel : kernels) {
    kernel.implementation = fmt::format("{} after {}", kernel.implementation, norm.implementation);
    kernel.launch = [norm, multiply = kernel.launch](const Operands& operands) {
      void* const normed = operands.more_out[0];
      norm.launch({.out = normed, .in = {operands.in[0], operands.in[3], operands.in[4]}});
      multiply({.out = operands.out, .in = {normed, operands.in[1], operands.in[2]}});
    };
  }
  return kernels;
}

}  // namespace gpuscope
