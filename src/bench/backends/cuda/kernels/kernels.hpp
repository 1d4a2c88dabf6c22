#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "bench/backends/element.hpp"
#include "bench/backends/random.hpp"

// Each function queues one of our kernels and returns the status of its launch. Tensors are
// aligned to 16 bytes, as every allocation is.
namespace gpuscope::cuda::kernels {

// gate.cu
struct GateFlags {
  int open = 0;
  int timed_out = 0;
};
// Holds the stream until the host sets `open` in mapped memory.
[[nodiscard]] cudaError_t wait_at_gate(GateFlags* flags, double timeout_s, cudaStream_t stream);
[[nodiscard]] cudaError_t increment(double* counter, cudaStream_t stream);
// Fails when the build has no code that the current device can run.
[[nodiscard]] cudaError_t probe_device_code();
bool is_compiled_for(int compute_capability);  // Or for a later one.

// data.cu
using Count = unsigned long long;
[[nodiscard]] cudaError_t fill(void* tensor, ElementType type, std::int64_t count, RandomData data,
                               cudaStream_t stream);
[[nodiscard]] cudaError_t count_not_finite(const void* tensor, ElementType type, std::int64_t count,
                                           Count* total, cudaStream_t stream);
[[nodiscard]] cudaError_t count_off_pattern(const float* tensor, std::int64_t count,
                                            std::uint32_t seed, Count* total, cudaStream_t stream);
[[nodiscard]] cudaError_t count_different(const void* a, const void* b, std::int64_t bytes,
                                          double* total, cudaStream_t stream);
[[nodiscard]] cudaError_t gather(void* out, const void* tensor, ElementType type,
                                 const std::int64_t* indices, std::int64_t count,
                                 cudaStream_t stream);

// streaming.cu
[[nodiscard]] cudaError_t copy(float* out, const float* in, std::int64_t count, int block_threads,
                               cudaStream_t stream);
[[nodiscard]] cudaError_t add(float* out, const float* in, std::int64_t count, int block_threads,
                              cudaStream_t stream);

// sum.cu
inline constexpr int kMostSumBlocks = 2048;
struct SumScratch {
  unsigned blocks_done;           // Must start as 0; the kernel leaves it so.
  float partial[kMostSumBlocks];  // NOLINT(*-avoid-c-arrays): indexed in device code.
};
[[nodiscard]] cudaError_t sum(float* out, const float* in, std::int64_t count, SumScratch* scratch,
                              int blocks, cudaStream_t stream);
// With no `scratch`, only sets `scratch_bytes`.
[[nodiscard]] cudaError_t sum_with_cub(float* out, const float* in, std::int64_t count,
                                       void* scratch, std::size_t& scratch_bytes,
                                       cudaStream_t stream);

// weighted_distance.cu
struct DistanceArguments {
  std::int64_t* out;
  const std::int32_t* a;
  const std::int32_t* b;
  const std::int32_t* weights;
  std::int64_t count;
};
// Both must start as 0; the kernel leaves them so.
struct DistanceScratch {
  Count total;
  unsigned blocks_done;
};
[[nodiscard]] cudaError_t weighted_distance(const DistanceArguments& arguments,
                                            DistanceScratch* scratch, int most_blocks,
                                            cudaStream_t stream);

// norm_gelu.cu; all tensors are fp16.
inline constexpr int kNormColumns = 1024;
struct NormGeluArguments {
  void* out;
  const void* in;
  const void* scale;
  const void* shift;
  std::int64_t rows;
  float epsilon;
};
[[nodiscard]] cudaError_t norm_gelu(const NormGeluArguments& arguments, int block_warps,
                                    cudaStream_t stream);

}  // namespace gpuscope::cuda::kernels
