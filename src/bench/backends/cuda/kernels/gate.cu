#include "bench/backends/cuda/kernels/kernels.hpp"
#include "bench/backends/cuda/kernels/launch.cuh"

namespace gpuscope::cuda::kernels {
namespace {

__device__ std::uint64_t now_ns() {
  std::uint64_t time_ns = 0;  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time_ns));
  return time_ns;
}

// The time-out is what ends a deadlock: the host may be blocked in a call that waits for the
// device.
__global__ void gate_kernel(volatile GateFlags* flags, std::uint64_t timeout_ns) {
  const std::uint64_t start_ns = now_ns();
  while (flags->open == 0) {
    if (now_ns() - start_ns > timeout_ns) {
      flags->timed_out = 1;
      return;
    }
  }
}

__global__ void increment_kernel(double* counter) { atomicAdd(counter, 1.0); }

}  // namespace

cudaError_t wait_at_gate(GateFlags* flags, double timeout_s, cudaStream_t stream) {
  return launch<gate_kernel>({1, 1}, stream, flags, static_cast<std::uint64_t>(timeout_s * 1e9));
}

cudaError_t increment(double* counter, cudaStream_t stream) {
  return launch<increment_kernel>({1, 1}, stream, counter);
}

cudaError_t probe_device_code() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, gate_kernel);
}

bool is_compiled_for(int compute_capability) {
  return compiled_for<gate_kernel>(compute_capability);
}

}  // namespace gpuscope::cuda::kernels
