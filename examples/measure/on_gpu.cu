// Times a kernel against the card's bandwidth, and then two sizes of its grid against each other.

#include <cuda_runtime.h>
#include <gpuscope/gpuscope.hpp>

#include <iostream>
#include <memory>

namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(cudaGetErrorString(status));
  }
}

__global__ void halve(float4* values, unsigned count) {
  for (unsigned at = blockIdx.x * blockDim.x + threadIdx.x; at < count;
       at += gridDim.x * blockDim.x) {
    const float4 old = values[at];
    values[at] = {old.x / 2, old.y / 2, old.z / 2, old.w / 2};
  }
}

}  // namespace

int main() try {
  constexpr unsigned kCount = 1U << 25U;
  constexpr std::size_t kBytes = kCount * sizeof(float4);
  float4* values = nullptr;
  check(cudaMalloc(&values, kBytes));
  const std::unique_ptr<float4, decltype(&cudaFree)> owner(values, cudaFree);
  check(cudaMemset(values, 0, kBytes));

  const auto with_blocks = [&](unsigned blocks) {
    return [values, blocks] {
      halve<<<blocks, 256>>>(values, kCount);
      check(cudaGetLastError());
    };
  };

  gpuscope::TimingOptions options;
  options.bytes = 2.0 * kBytes;
  std::cout << gpuscope::measure(with_blocks(kCount / 256), options) << '\n';
  std::cout << gpuscope::compare(with_blocks(32), with_blocks(kCount / 256)) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
