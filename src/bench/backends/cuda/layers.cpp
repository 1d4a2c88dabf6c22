#include "bench/backends/cuda/layers.hpp"

#include <fmt/format.h>

#include <bit>

#include "base/errors.hpp"
#include "bench/backends/cuda/cudnn.hpp"
#include "bench/backends/cuda/gemm.hpp"
#include "bench/backends/cuda/own_kernel.hpp"
#include "bench/backends/unfused.hpp"

namespace gpuscope::cuda {
namespace {

// What kernels/layers.hpp asks of a tensor.
void require_rows(ElementType type, std::int64_t rows, std::int64_t columns, Target target) {
  constexpr std::int64_t kMostElements = (std::int64_t{1} << 31U) - 1;
  require_model_type(type, target);
  if (columns % 8 != 0 || rows * columns > kMostElements) {
    throw Unsupported(fmt::format("the GPU has no kernel for {} rows of {} values", rows, columns));
  }
}

void require_channels(ElementType type, std::int64_t pixels, std::int64_t channels, Target target) {
  require_rows(type, pixels, channels, target);
  if (!std::has_single_bit(static_cast<std::uint64_t>(channels)) || channels > 2048) {
    throw Unsupported(fmt::format("the GPU has no kernel for {} channels", channels));
  }
}

std::int64_t scratch_for(const op::BatchNorm& norm, Target target) {
  require_channels(norm.type, norm.rows, norm.channels, target);
  return kernels::scratch_floats(norm, target.backend->device().processors);
}

void require_pool(const op::AveragePool& pool, Target target) {
  require_channels(pool.type, pool.batch * pool.pixels, pool.channels, target);
}

void require_norm(ElementType type, std::int64_t rows, std::int64_t columns,
                  std::int64_t row_stride, Target target) {
  require_rows(type, rows, columns, target);
  if (columns > kernels::kLongestNormRow || row_stride % 8 != 0) {
    throw Unsupported(fmt::format("the GPU has no norm for rows of {} values", columns));
  }
}

Kernel stem(const op::Conv& conv, Target target) {
  require_rows(conv.shape.type, conv.shape.out_pixels(), conv.shape.out_channels, target);
  if (conv.pass == op::ConvPass::weight_gradient) {
    return own_kernel("stem's weight gradient", conv, target,
                      kernels::scratch_floats(conv.shape, target.backend->device().processors),
                      kernels::stem_gradient);
  }
  return conv.pass == op::ConvPass::data_gradient
             ? own_kernel("stem's data gradient", conv, target, 0, kernels::stem_gradient)
             : own_kernel("stem", conv, target, 0, kernels::convolve_stem);
}

// Puts our kernel for Hopper before the library's, where it can run.
template <class Op>
std::vector<Kernel> with_hopper_kernel(const std::string& name, const Op& operation, Target target,
                                       std::vector<Kernel> others) {
  if (kernels::hopper::can_run(operation)) {
    others.insert(others.begin(), own_kernel(name, operation, target, 0, kernels::hopper::run));
  }
  return others;
}

}  // namespace

void require_model_type(ElementType type, Target target) {
  if (type != ElementType::fp16 && type != ElementType::bf16) {
    throw Unsupported("on the GPU, models run in fp16 or bf16 only");
  }
  require_hardware(precision_of(type), target.backend->device());
}

std::vector<Kernel> lower(const op::Linear& linear, Target target) {
  require_model_type(linear.type, target);
  // No contest with cuBLAS here: a matmul that is timed alone finds its weights in L2.
  if (linear.rows == 1 && linear.inputs % 8 == 0 && !linear.bias && !linear.gelu) {
    return {own_kernel("matrix-vector product", linear, target)};
  }
  if (linear.gelu && linear.residual) {
    throw Unsupported("cuBLAS adds a residual before GELU, not after it");
  }
  std::vector<Kernel> library = target.cublas->lower(
      {.gemm = {precision_of(linear.type), linear.rows, linear.outputs, linear.inputs,
                /*a_transposed=*/false, /*b_transposed=*/true},
       .bias = linear.bias,
       .gelu = linear.gelu,
       .residual = linear.residual},
      *target.backend, *target.queue);
  return with_hopper_kernel("matmul and residual for Hopper", linear, target, std::move(library));
}

std::vector<Kernel> lower(const op::LayerNormLinear& both, Target target) {
  return with_hopper_kernel("LayerNorm and matmul for Hopper", both, target,
                            lower_unfused(both, *target.backend));
}

std::vector<Kernel> lower(const op::Conv& conv, Target target) {
  require_model_type(conv.shape.type, target);
  if (kernels::is_stem(conv)) {
    return {stem(conv, target)};
  }
  if (conv.pass != op::ConvPass::forward_relu) {
    return target.cudnn->lower(conv, *target.backend, *target.queue);
  }
  // cuDNN's fused engines compile for each batch size, and want more than three input channels.
  require_rows(conv.shape.type, conv.shape.out_pixels(), conv.shape.out_channels, target);
  const Kernel finish = own_kernel("bias and ReLU", conv, target, 0, kernels::add_bias_and_relu);
  std::vector<Kernel> found =
      target.cudnn->lower(op::Conv{conv.shape}, *target.backend, *target.queue);
  for (Kernel& kernel : found) {
    kernel.launch = [convolve = kernel.launch, finish](const Operands& operands) {
      convolve(operands);
      finish.launch(operands);
    };
  }
  return found;
}

std::vector<Kernel> lower(const op::SumRows& sum, Target target) {
  require_model_type(sum.type, target);
  return {own_kernel("row sum", sum, target)};
}

std::vector<Kernel> lower(const op::BatchNorm& norm, Target target) {
  return {own_kernel("batch norm", norm, target, scratch_for(norm, target))};
}

std::vector<Kernel> lower(const op::BatchNormGradient& gradient, Target target) {
  return {
      own_kernel("batch norm gradient", gradient, target, scratch_for(gradient.forward, target))};
}

std::vector<Kernel> lower(const op::NormPool& pool, Target target) {
  return {own_kernel("batch norm and max pool", pool, target, scratch_for(pool.norm(), target))};
}

std::vector<Kernel> lower(const op::NormPoolGradient& gradient, Target target) {
  return {own_kernel("batch norm and max pool gradient", gradient, target,
                     scratch_for(gradient.forward.norm(), target))};
}

std::vector<Kernel> lower(const op::AveragePool& pool, Target target) {
  require_pool(pool, target);
  return {own_kernel("average pool", pool, target)};
}

std::vector<Kernel> lower(const op::AveragePoolGradient& gradient, Target target) {
  require_pool(gradient.forward, target);
  return {own_kernel("average pool gradient", gradient, target)};
}

std::vector<Kernel> lower(const op::CrossEntropy& loss, Target target) {
  require_model_type(loss.type, target);
  return {own_kernel("cross-entropy", loss, target, loss.rows)};
}

std::vector<Kernel> lower(const op::Sgd& sgd, Target target) {
  require_rows(sgd.type == ElementType::fp32 ? ElementType::fp16 : sgd.type, 1, sgd.count, target);
  return {own_kernel("SGD", sgd, target)};
}

std::vector<Kernel> lower(const op::RowNorm& norm, Target target) {
  require_norm(norm.type, norm.rows, norm.columns, norm.in_row_stride, target);
  return {own_kernel(norm.rms ? "RMSNorm" : "LayerNorm", norm, target)};
}

std::vector<Kernel> lower(const op::RotateAndCache& rotate, Target target) {
  require_rows(rotate.type, rotate.batch * rotate.tokens * rotate.all_heads(), rotate.head_dim,
               target);
  return {own_kernel("rotary embedding", rotate, target)};
}

std::vector<Kernel> lower(const op::SwiGlu& gate, Target target) {
  require_rows(gate.type, 2 * gate.rows, gate.columns, target);
  return {own_kernel("SwiGLU", gate, target)};
}

std::vector<Kernel> lower(const op::NormedLinear& linear, Target target) {
  require_norm(linear.type, 1, linear.inputs, linear.inputs, target);
  return {own_kernel("RMSNorm and matrix-vector product", linear, target)};
}

std::vector<Kernel> lower(const op::Embedding& embedding, Target target) {
  require_rows(embedding.type, embedding.rows, embedding.columns, target);
  return {own_kernel("embedding", embedding, target)};
}

std::vector<Kernel> lower(const op::NextToken& next, Target target) {
  require_rows(next.type, next.rows, next.vocabulary, target);
  return {own_kernel("greedy sampling", next, target)};
}

}  // namespace gpuscope::cuda
