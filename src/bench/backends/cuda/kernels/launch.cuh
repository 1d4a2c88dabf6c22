#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <initializer_list>

#include "base/units.hpp"

namespace gpuscope::cuda::kernels {

inline constexpr int kWarpThreads = 32;

struct Grid {
  std::int64_t blocks;
  int block_threads;
  std::int64_t rows = 1;  // Of blocks: the grid's second dimension.
  std::int64_t layers = 1;
  std::size_t shared_bytes = 0;  // Beyond what the kernel declares.
};

inline cudaLaunchConfig_t launch_config(Grid grid, cudaStream_t stream) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(grid.blocks), static_cast<unsigned>(grid.rows),
                        static_cast<unsigned>(grid.layers));
  config.blockDim = dim3(static_cast<unsigned>(grid.block_threads));
  config.dynamicSmemBytes = grid.shared_bytes;
  config.stream = stream;
  return config;
}

template <auto kKernel, class... Arguments>
cudaError_t launch(Grid grid, cudaStream_t stream, Arguments... arguments) {
  const cudaLaunchConfig_t config = launch_config(grid, stream);
  return cudaLaunchKernelEx(&config, kKernel, arguments...);
}

// What a kernel can do depends on the code that was compiled, which may be older than the card.
template <auto kKernel>
bool compiled_for(int compute_capability) {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, kKernel) != cudaSuccess) {
    // There is no code for this card. Clears the error, or the next launch would be blamed for it.
    static_cast<void>(cudaGetLastError());
    return false;
  }
  return attributes.ptxVersion >= compute_capability;
}

// From compute capability 9.0, a kernel's blocks may be placed while the one before it drains
// (programmatic dependent launch), which closes the gap between the two. Such a kernel calls
// await_previous_kernel() before it writes anything, or reads what any kernel of its pass writes.
template <auto kKernel, class... Arguments>
cudaError_t launch_early(Grid grid, cudaStream_t stream, Arguments... arguments) {
  static const bool kWaits = compiled_for<kKernel>(90);
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = launch_config(grid, stream);
  config.attrs = &early;
  config.numAttrs = kWaits ? 1 : 0;
  return cudaLaunchKernelEx(&config, kKernel, arguments...);
}

// For the kernels of a decoder's step, which are placed beside each other. A processor divides its
// memory between shared memory and L1 only while it is empty, so they all ask for the same share.
template <auto kKernel, class... Arguments>
cudaError_t launch_in_decoder(Grid grid, cudaStream_t stream, Arguments... arguments) {
  constexpr int kSharedBytes = 57 * 1024;
  int device = 0;
  int most_bytes = 0;
  cudaError_t status = cudaGetDevice(&device);
  if (status == cudaSuccess) {
    status =
        cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device);
  }
  if (status == cudaSuccess) {
    status = cudaFuncSetAttribute(kKernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                  100 * kSharedBytes / most_bytes);
  }
  return status == cudaSuccess ? launch_early<kKernel>(grid, stream, arguments...) : status;
}

inline cudaError_t first_failure(std::initializer_list<cudaError_t> statuses) {
  for (const cudaError_t status : statuses) {
    if (status != cudaSuccess) {
      return status;
    }
  }
  return cudaSuccess;
}

__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Safe before await_previous_kernel(): L2 is coherent, so a later write still shows. The address
// and the size are multiples of 16.
__device__ inline void prefetch_into_l2([[maybe_unused]] const void* first,
                                        [[maybe_unused]] int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(first), "r"(bytes));
#endif
}

__device__ inline std::int64_t thread_index() {
  return static_cast<std::int64_t>(blockIdx.x) * blockDim.x + threadIdx.x;
}

__device__ inline std::int64_t thread_count() {
  return static_cast<std::int64_t>(gridDim.x) * blockDim.x;
}

}  // namespace gpuscope::cuda::kernels
