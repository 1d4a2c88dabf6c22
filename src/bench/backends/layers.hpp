#pragma once

#include <cstdint>
#include <string>

#include "bench/backends/element.hpp"

// The operations that models are made of. Each is as much as one kernel can do in one pass over
// memory, so that a backend need not look for fusions. Tensors are of `type` unless fp32 is stated,
// and images are [batch, height, width, channels]. Labels, tokens and positions are whole numbers
// held in fp32, which is exact up to 2^24.
namespace gpuscope {

enum class AttentionMode : std::uint8_t {
  automatic,  // Any of the others that is fast.
  flash,      // The vendor's fused kernel.
  mem,        // Tiled, so that it needs no memory for scores; works on any device.
  math,       // The scores are materialised.
};

std::string name_of(AttentionMode mode);

namespace op {

inline constexpr float kNormEpsilon = 1e-5F;

// out[rows, outputs] = GELU(in[0][rows, inputs] × in[1][outputs, inputs]ᵀ + in[2]) + in[3], where
// the bias in[2], GELU (in its tanh form) and the residual in[3] are each optional.
struct Linear {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool bias = false;
  bool gelu = false;
  bool residual = false;
  bool operator==(const Linear&) const = default;
};

// out[columns] = the sum of the rows of in[0].
struct SumRows {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool operator==(const SumRows&) const = default;
};

// Square images and windows, padded by half a window. Weights are [out, window, window, in].
struct ConvShape {
  ElementType type = ElementType::fp32;
  std::int64_t batch = 0;
  std::int64_t in_size = 0;
  std::int64_t in_channels = 0;
  std::int64_t out_channels = 0;
  std::int64_t window = 1;
  std::int64_t stride = 1;

  std::int64_t padding() const { return window / 2; }
  std::int64_t out_size() const { return (in_size + 2 * padding() - window) / stride + 1; }
  std::int64_t in_count() const { return batch * in_size * in_size * in_channels; }
  std::int64_t out_pixels() const { return batch * out_size() * out_size(); }
  std::int64_t out_count() const { return out_pixels() * out_channels; }
  std::int64_t fan_in() const { return window * window * in_channels; }
  std::int64_t weight_count() const { return out_channels * fan_in(); }
  bool operator==(const ConvShape&) const = default;
};

enum class ConvPass : std::uint8_t {
  forward,          // out = y, from x and the weights.
  forward_relu,     // The same, plus the bias in[2], through ReLU.
  data_gradient,    // out = dx, from dy and the weights.
  weight_gradient,  // out = the weights' gradient, from dy and x.
};

struct Conv {
  ConvShape shape;
  ConvPass pass = ConvPass::forward;
  bool operator==(const Conv&) const = default;
};

// Batch norm in training mode: out = ReLU(normalised in[0] × in[1] + in[2] + in[3]), where ReLU and
// the residual in[3] are optional. The scale and shift are fp32. So are more_out[0], which gets
// the batch's means and then its variances, and more_out[1], their running averages.
struct BatchNorm {
  static constexpr float kMomentum = 0.1F;
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t channels = 0;
  bool relu = false;
  bool residual = false;
  bool operator==(const BatchNorm&) const = default;
};

// in = {dy, x, scale, shift, the batch's statistics, y, a second part of dy}.
// out = dx; more_out = {the scale's gradient, the shift's, the residual's}.
struct BatchNormGradient {
  BatchNorm forward;
  bool two_parts = false;  // y went two ways, so its gradient is a sum.
  bool operator==(const BatchNormGradient&) const = default;
};

// BatchNorm with ReLU, then the maximum of each 3 × 3 window, with stride 2 and padded by 1. The
// norm keeps the order of a channel's values, or reverses it if its scale is negative, so the
// winners are found in in[0] and only they are normalised. more_out[2] gets each winner's place in
// its window, from 1 to 9 or 0 if ReLU stopped it, and after those the winners from in[0].
struct NormPool {
  ElementType type = ElementType::fp32;
  std::int64_t batch = 0;
  std::int64_t in_size = 0;
  std::int64_t channels = 0;

  std::int64_t out_size() const { return (in_size + 1) / 2; }
  std::int64_t in_count() const { return batch * in_size * in_size * channels; }
  std::int64_t out_count() const { return batch * out_size() * out_size() * channels; }
  BatchNorm norm() const { return {type, batch * in_size * in_size, channels}; }
  bool operator==(const NormPool&) const = default;
};

// As BatchNormGradient in two parts, but in[5] is NormPool's more_out[2].
struct NormPoolGradient {
  NormPool forward;
  bool operator==(const NormPoolGradient&) const = default;
};

// out[batch, channels] = the mean over each image's pixels.
struct AveragePool {
  ElementType type = ElementType::fp32;
  std::int64_t batch = 0;
  std::int64_t pixels = 0;
  std::int64_t channels = 0;
  bool operator==(const AveragePool&) const = default;
};

struct AveragePoolGradient {
  AveragePool forward;
  bool operator==(const AveragePoolGradient&) const = default;
};

// From the logits in[0] and the labels in[1]: more_out[0] = the mean loss, in fp32, and out = its
// gradient times `loss_scale`, which keeps small gradients within fp16's range.
struct CrossEntropy {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t classes = 0;
  float loss_scale = 1;
  bool operator==(const CrossEntropy&) const = default;
};

// The velocity more_out[0] = momentum × velocity + the gradient in[0]; the master weights out -=
// rate × velocity. Both are fp32. Unless `type` is too, more_out[1] gets the weights in `type`.
struct Sgd {
  ElementType type = ElementType::fp32;
  std::int64_t count = 0;
  float rate = 0;
  float momentum = 0;
  float loss_scale = 1;  // The gradient is divided by it first.
  bool operator==(const Sgd&) const = default;
};

// LayerNorm of each row of in[0], with the scale in[1] and the shift in[2]; or RMSNorm, which has
// no mean and no shift. The rows of `out` are side by side.
struct RowNorm {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t in_row_stride = 0;
  bool rms = false;
  bool operator==(const RowNorm&) const = default;
};

// LayerNorm with the scale in[3] and the shift in[4], then a Linear with the weights in[1] and the
// bias in[2]. more_out[0] is room for the normed rows, which a kernel need not use.
struct LayerNormLinear {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  bool gelu = false;

  RowNorm norm() const { return {type, rows, inputs, inputs}; }
  Linear linear() const { return {type, rows, inputs, outputs, /*bias=*/true, gelu}; }
  bool operator==(const LayerNormLinear&) const = default;
};

// In elements. A head's values for one token are side by side.
struct HeadStrides {
  std::int64_t batch = 0;
  std::int64_t head = 0;
  std::int64_t token = 0;

  std::int64_t offset(std::int64_t sequence, std::int64_t head_index, std::int64_t at) const {
    return sequence * batch + head_index * head + at * token;
  }
  bool operator==(const HeadStrides&) const = default;
};

enum class Mask : std::uint8_t {
  none,
  causal,          // Query i sees keys 0 to i.
  up_to_position,  // The one query sees keys 0 to in[3][0].
};

// out = softmax(Q × Kᵀ / √head_dim) × V, for in = {Q, K, V}. Neighbouring heads share a key head.
struct Attention {
  ElementType type = ElementType::fp32;
  AttentionMode mode = AttentionMode::automatic;
  Mask mask = Mask::none;
  std::int64_t batch = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t head_dim = 0;
  HeadStrides query_strides;
  HeadStrides key_strides;  // Of V too.
  HeadStrides out_strides;

  std::int64_t key_head_of(std::int64_t head) const { return head / (heads / key_heads); }
  bool operator==(const Attention&) const = default;
};

// in[0] is [batch, tokens, heads + 2 × key_heads, head_dim]: Q, K and V for the positions from
// in[1][0] on. Q and K get their rotary embedding, which pairs a head's two halves. Q goes to
// `out`; K and V go to their places in the caches more_out[0] and [1], [batch, key_heads, capacity,
// head_dim].
struct RotateAndCache {
  static constexpr double kBase = 500'000;
  ElementType type = ElementType::fp32;
  std::int64_t batch = 0;
  std::int64_t tokens = 0;
  std::int64_t heads = 0;
  std::int64_t key_heads = 0;
  std::int64_t head_dim = 0;
  std::int64_t capacity = 0;

  std::int64_t all_heads() const { return heads + 2 * key_heads; }
  HeadStrides cache_strides() const {
    return {key_heads * capacity * head_dim, capacity * head_dim, head_dim};
  }
  bool operator==(const RotateAndCache&) const = default;
};

// out[rows, columns] = SiLU(gate) × up, where each row of in[0] is the gate and then up.
struct SwiGlu {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool operator==(const SwiGlu&) const = default;
};

// One row through RMSNorm with the scale in[2], a Linear with the weights in[1], and perhaps
// SwiGlu. For one token, the first and last would take longer to launch than to run.
struct NormedLinear {
  ElementType type = ElementType::fp32;
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;  // Under SwiGlu, the weights have twice as many rows.
  bool swiglu = false;
  bool operator==(const NormedLinear&) const = default;
};

// out[rows, columns] = the rows of the table in[0] that the tokens in[1] name.
struct Embedding {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool operator==(const Embedding&) const = default;
};

// out[rows] = the token whose logit in in[0] is the first largest. The position more_out[0] moves
// on.
struct NextToken {
  ElementType type = ElementType::fp32;
  std::int64_t rows = 0;
  std::int64_t vocabulary = 0;
  std::int64_t advance = 1;
  bool operator==(const NextToken&) const = default;
};

}  // namespace op
}  // namespace gpuscope
