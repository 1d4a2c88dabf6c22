#include <fmt/format.h>

#include "bench/models/inference.hpp"

namespace gpuscope::bench {
namespace {

struct Layer {
  Network* network;
  EncoderShape shape;
  std::string prefix;

  std::int64_t rows() const { return shape.batch * shape.tokens; }

  Tensor constant(const std::string& name, std::int64_t count, Values values) const {
    return network->constant(prefix + name, shape.type, count, values);
  }

  // `name` ends in its separator, here and below.
  std::vector<Tensor> linear_operands(const std::string& name, const Tensor& x,
                                      std::int64_t outputs) const {
    const std::int64_t inputs = x.count / rows();
    return {x, constant(name + "weight", outputs * inputs, Values::weights(inputs)),
            constant(name + "bias", outputs, Values::bias())};
  }

  std::string step_name(const std::string& name) const {
    return prefix + name.substr(0, name.size() - 1);
  }

  Tensor norm_and_linear(const std::string& norm, const std::string& name, const Tensor& x,
                         std::int64_t outputs, bool gelu) const {
    const Tensor scale = constant(norm + "weight", shape.width, Values::norm_scale());
    const Tensor shift = constant(norm + "bias", shape.width, Values::bias());
    std::vector<Tensor> in = linear_operands(name, x, outputs);
    in.insert(in.end(), {scale, shift});
    const Tensor normed = network->temporary(shape.type, x.count);
    Tensor out = network->temporary(shape.type, rows() * outputs);
    network->add(step_name(name),
                 op::LayerNormLinear{shape.type, rows(), shape.width, outputs, gelu}, {out, normed},
                 std::move(in));
    return out;
  }

  Tensor linear_onto(const Tensor& residual, const std::string& name, const Tensor& x) const {
    std::vector<Tensor> in = linear_operands(name, x, shape.width);
    in.push_back(residual);
    const op::Linear linear{.type = shape.type,
                            .rows = rows(),
                            .inputs = x.count / rows(),
                            .outputs = shape.width,
                            .bias = true,
                            .residual = true};
    return network->add(step_name(name), linear, shape.type, residual.count, std::move(in));
  }

  // Reads the heads where the projection left them, and writes them where the next one reads.
  Tensor attend(const Tensor& qkv) const {
    const std::int64_t width = shape.width;
    const std::int64_t head_dim = width / shape.heads;
    const op::HeadStrides packed{shape.tokens * 3 * width, head_dim, 3 * width};
    const op::Attention attention{.type = shape.type,
                                  .batch = shape.batch,
                                  .heads = shape.heads,
                                  .key_heads = shape.heads,
                                  .queries = shape.tokens,
                                  .keys = shape.tokens,
                                  .head_dim = head_dim,
                                  .query_strides = packed,
                                  .key_strides = packed,
                                  .out_strides = {shape.tokens * width, head_dim, width}};
    return network->add(prefix + "self_attn", attention, shape.type, rows() * width,
                        {qkv, qkv.from(width), qkv.from(2 * width)});
  }

  // One statement a step, so that each result is freed as soon as it has been read.
  Tensor run(Tensor x) const {
    Tensor y = norm_and_linear("norm1.", "self_attn.in_proj_", x, 3 * shape.width, false);
    y = attend(y);
    x = linear_onto(x, "self_attn.out_proj.", y);
    y = {};
    y = norm_and_linear("norm2.", "linear1.", x, shape.hidden, true);
    return linear_onto(x, "linear2.", y);
  }
};

}  // namespace

Inference build_encoder(Network& network, const EncoderShape& shape) {
  Tensor x = network.constant("input", shape.type, shape.batch * shape.tokens * shape.width,
                              Values::normal());
  for (std::int64_t index = 0; index < shape.layers; ++index) {
    x = Layer{&network, shape, fmt::format("layers.{}.", index)}.run(std::move(x));
  }
  network.name("output", x);
  return {.pass = network.take_pass(), .outputs = {x}};
}

}  // namespace gpuscope::bench
