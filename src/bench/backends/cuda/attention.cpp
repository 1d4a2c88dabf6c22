#include <fmt/format.h>

#include <cmath>

#include "base/errors.hpp"
#include "base/units.hpp"
#include "bench/backends/cuda/cudnn.hpp"
#include "bench/backends/cuda/gemm.hpp"
#include "bench/backends/cuda/layers.hpp"
#include "bench/backends/cuda/own_kernel.hpp"

namespace gpuscope::cuda {
namespace {

int capability_of(Target target) {
  return target.backend->device().gpu.value_or(GpuFacts{}).compute_capability;
}

bool has_flash(Target target) { return capability_of(target) >= 80; }

std::vector<Kernel> flash(const op::Attention& attention, Target target) {
  if (!has_flash(target)) {
    throw Unsupported(fmt::format(
        "flash attention needs compute capability 8.0, and this card has {}; use --sdp mem",
        capability_text(capability_of(target))));
  }
  return target.cudnn->lower(attention, *target.backend, *target.queue);
}

std::vector<Kernel> tiled(const op::Attention& attention, Target target) {
  if (attention.head_dim != 64 && attention.head_dim != 128) {
    throw Unsupported("on the GPU, a head of tiled attention is 64 or 128 wide");
  }
  if (attention.mask != op::Mask::up_to_position) {
    if (!kernels::can_attend_in_tiles(attention.type)) {
      throw Unsupported(fmt::format(
          "this build is for an older card, and has no tiled attention in {}; build with `make "
          "CUDA_ARCH={}`",
          name_of(attention.type), capability_of(target)));
    }
    return {own_kernel("tiles on WMMA", attention, target, 0, kernels::attend_in_tiles)};
  }
  if (attention.heads > kernels::kMostHeadsOnAKey * attention.key_heads) {
    throw Unsupported("on the GPU, at most four heads can share a cached key");
  }
  if (!kernels::can_attend_to_cache()) {
    return {own_kernel("attention to a cache without tensor cores", attention, target,
                       kernels::plain_scratch_floats(attention), kernels::attend_to_cache_plainly)};
  }
  return {own_kernel("attention to a cache", attention, target,
                     kernels::scratch_floats(attention, target.backend->device().processors),
                     kernels::attend_to_cache)};
}

// One sequence's scores at a time, in fp32.
std::vector<Kernel> materialised(const op::Attention& attention, Target target) {
  if (attention.heads != attention.key_heads) {
    throw Unsupported("on the GPU, math attention needs a key head for each head");
  }
  const ElementType type = attention.type;
  const std::int64_t row_stride = round_up(attention.keys, 8);
  const Strides square{row_stride, attention.queries * row_stride};
  const Tensor scores = target.backend->allocate(ElementType::fp32, attention.heads * square.batch);
  const Tensor weights = target.backend->allocate(type, scores.count);
  const auto of_heads = [](const op::HeadStrides& strides) {
    return Strides{strides.token, strides.head};
  };
  const auto first_kernel = [&](const Matmul& matmul) {
    return target.cublas->lower(matmul, *target.backend, *target.queue).at(0).launch;
  };
  const auto score =
      first_kernel({.gemm = {precision_of(type), attention.queries, attention.keys,
                             attention.head_dim, /*a_transposed=*/false, /*b_transposed=*/true},
                    .out_type = ElementType::fp32,
                    .scale = 1 / std::sqrt(static_cast<float>(attention.head_dim)),
                    .batch = attention.heads,
                    .a = of_heads(attention.query_strides),
                    .b = of_heads(attention.key_strides),
                    .out = square});
  const auto mix = first_kernel(
      {.gemm = {precision_of(type), attention.queries, attention.head_dim, attention.keys},
       .batch = attention.heads,
       .a = square,
       .b = of_heads(attention.key_strides),
       .out = of_heads(attention.out_strides)});

  const auto launch = [=](const Operands& operands) {
    for (std::int64_t sequence = 0; sequence < attention.batch; ++sequence) {
      const auto offset = [&](const op::HeadStrides& strides) {
        return sequence * strides.batch * bytes_of(type);
      };
      const auto input = [&](std::size_t index, const op::HeadStrides& strides) {
        return static_cast<const std::byte*>(operands.in.at(index)) + offset(strides);
      };
      score({.out = scores.data(),
             .in = {input(0, attention.query_strides), input(1, attention.key_strides)}});
      check(kernels::softmax(attention, weights.data(), static_cast<float*>(scores.storage.get()),
                             row_stride, target.queue->stream()),
            "launching a kernel");
      mix({.out = static_cast<std::byte*>(operands.out) + offset(attention.out_strides),
           .in = {weights.data(), input(2, attention.key_strides)}});
    }
  };
  return {{.implementation = "cuBLASLt and a softmax", .launch = launch}};
}

std::vector<Kernel> in_mode(AttentionMode mode, const op::Attention& attention, Target target) {
  const auto fused = mode == AttentionMode::flash ? flash : tiled;
  std::vector<Kernel> found =
      (mode == AttentionMode::math ? materialised : fused)(attention, target);
  for (Kernel& kernel : found) {
    kernel.attention_mode = mode;
  }
  return found;
}

}  // namespace

std::vector<Kernel> lower(const op::Attention& attention, Target target) {
  require_model_type(attention.type, target);
  // Attention to a cache is always tiled.
  if (attention.mask == op::Mask::up_to_position) {
    return in_mode(AttentionMode::mem, attention, target);
  }
  if (attention.mode != AttentionMode::automatic) {
    return in_mode(attention.mode, attention, target);
  }
  // math is left out: it moves the scores through memory three times, and may not even fit.
  std::vector<Kernel> found;
  try {
    found = in_mode(AttentionMode::flash, attention, target);
  } catch (const Unsupported& error) {
    found = in_mode(AttentionMode::mem, attention, target);
    if (has_flash(target)) {
      found.front().warning = fmt::format("{}: {}", kSlowAttention, error.what());
    }
    return found;
  }
  // Not the first, which a search takes at every length: this one runs at a few lengths only.
  if (kernels::hopper::can_run(attention)) {
    Kernel own = own_kernel("attention for Hopper", attention, target, 0, kernels::hopper::run);
    own.attention_mode = AttentionMode::flash;
    found.insert(found.begin() + 1, std::move(own));
  }
  if (kernels::can_attend_in_tiles(attention.type)) {
    found.push_back(in_mode(AttentionMode::mem, attention, target).at(0));
  }
  return found;
}

}  // namespace gpuscope::cuda
