#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "bench/backends/operation.hpp"

// Our own kernels for the models' operations. Each function queues them, and returns the status of
// the launch. Types are fp16 or bf16, a row is a multiple of eight elements, and no tensor has
// 2^31 elements; the lowering sees to that.
namespace gpuscope::cuda::kernels {

struct Call {
  const Operands& operands;  // NOLINT(*-avoid-const-or-ref-data-members): it lives for one call.
  cudaStream_t stream;
  float* scratch;
  int processors;
};

// batch_norm.cu; the channels are a power of two, up to 2048.
std::int64_t scratch_floats(const op::BatchNorm& norm, int processors);
[[nodiscard]] cudaError_t run(const op::BatchNorm& norm, const Call& call);
[[nodiscard]] cudaError_t run(const op::BatchNormGradient& gradient, const Call& call);

// norm_pool.cu; so they are here, with the same scratch memory.
[[nodiscard]] cudaError_t run(const op::NormPool& pool, const Call& call);
[[nodiscard]] cudaError_t run(const op::NormPoolGradient& gradient, const Call& call);

// pooling.cu; and here.
[[nodiscard]] cudaError_t run(const op::AveragePool& pool, const Call& call);
[[nodiscard]] cudaError_t run(const op::AveragePoolGradient& gradient, const Call& call);

// stem.cu and stem_gradients.cu: the first layers of ResNet and of the small CNN.
bool is_stem(const op::Conv& conv);
std::int64_t scratch_floats(const op::ConvShape& stem, int processors);  // For the weights.
[[nodiscard]] cudaError_t convolve_stem(const op::Conv& conv, const Call& call);
[[nodiscard]] cudaError_t stem_gradient(const op::Conv& conv, const Call& call);

// bias_relu.cu: finishes ConvPass::forward_relu, in place.
[[nodiscard]] cudaError_t add_bias_and_relu(const op::Conv& conv, const Call& call);

// training.cu; Sgd also takes fp32, and the loss needs a float of scratch for each row.
[[nodiscard]] cudaError_t run(const op::SumRows& sum, const Call& call);
[[nodiscard]] cudaError_t run(const op::CrossEntropy& loss, const Call& call);
[[nodiscard]] cudaError_t run(const op::Sgd& sgd, const Call& call);

// row_norm.cu
inline constexpr std::int64_t kLongestNormRow = 8192;
[[nodiscard]] cudaError_t run(const op::RowNorm& norm, const Call& call);

// matrix_vector.cu; Linear is for one row, with neither bias nor GELU.
[[nodiscard]] cudaError_t run(const op::Linear& linear, const Call& call);
[[nodiscard]] cudaError_t run(const op::NormedLinear& linear, const Call& call);

// hopper/: for compute capability 9.0 alone, and for the shapes that can_run() accepts.
namespace hopper {
bool can_run(const op::Linear& linear);
bool can_run(const op::LayerNormLinear& both);
bool can_run(const op::Attention& attention);
[[nodiscard]] cudaError_t run(const op::Linear& linear, const Call& call);
[[nodiscard]] cudaError_t run(const op::LayerNormLinear& both, const Call& call);
[[nodiscard]] cudaError_t run(const op::Attention& attention, const Call& call);
}  // namespace hopper

// decoder.cu
[[nodiscard]] cudaError_t run(const op::RotateAndCache& rotate, const Call& call);
[[nodiscard]] cudaError_t run(const op::SwiGlu& gate, const Call& call);
[[nodiscard]] cudaError_t run(const op::Embedding& embedding, const Call& call);
[[nodiscard]] cudaError_t run(const op::NextToken& next, const Call& call);

// tiled_attention.cu; a head is 64 or 128 wide.
bool can_attend_in_tiles(ElementType type);
[[nodiscard]] cudaError_t attend_in_tiles(const op::Attention& attention, const Call& call);

// cached_attention.cu; so it is here, for Mask::up_to_position.
inline constexpr int kMostHeadsOnAKey = 4;
bool can_attend_to_cache();
std::int64_t scratch_floats(const op::Attention& attention, int processors);
[[nodiscard]] cudaError_t attend_to_cache(const op::Attention& attention, const Call& call);

// plain_cached_attention.cu; the same where that cannot run.
std::int64_t plain_scratch_floats(const op::Attention& attention);
[[nodiscard]] cudaError_t attend_to_cache_plainly(const op::Attention& attention, const Call& call);

// softmax.cu: turns one sequence's fp32 scores, whose rows lie `row_stride` apart, into weights.
[[nodiscard]] cudaError_t softmax(const op::Attention& attention, void* weights,
                                  const float* scores, std::int64_t row_stride,
                                  cudaStream_t stream);

}  // namespace gpuscope::cuda::kernels
