#include <fmt/format.h>

#include "bench/backends/cpu/kernels.hpp"
#include "bench/backends/cpu/loops.hpp"
#include "bench/backends/cpu/primitive.hpp"
#include "bench/backends/unfused.hpp"

namespace gpuscope::cpu {
namespace {

Kernel with_matmul(const op::Linear& linear) {
  const Layout x = fp32_layout({linear.rows, linear.inputs}, Tag::ab);
  const Layout weights = fp32_layout({linear.inputs, linear.outputs}, Tag::ba);
  const Layout out = fp32_layout({linear.rows, linear.outputs}, Tag::ab);
  const Layout bias = linear.bias ? fp32_layout({1, linear.outputs}, Tag::ab) : Layout{};
  Primitive::Layouts layouts{{DNNL_ARG_DST, out}, {DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, weights}};
  if (linear.bias) {
    layouts.emplace_back(DNNL_ARG_BIAS, bias);
  }
  dnnl::post_ops after;
  if (linear.gelu) {
    after.append_eltwise(dnnl::algorithm::eltwise_gelu_tanh, 0, 0);
  }
  if (linear.residual) {
    layouts.emplace_back(DNNL_ARG_ATTR_MULTIPLE_POST_OP(after.len()) | DNNL_ARG_SRC_1, out);
    after.append_binary(dnnl::algorithm::binary_add, out);
  }
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
  const dnnl::matmul::primitive_desc plan(engine(), x, weights, bias, out, attributes);
  return {.implementation = fmt::format("oneDNN {}", plan.impl_info_str()),
          .launch = [bias = linear.bias,
                     matmul = Primitive(dnnl::matmul(plan), layouts)](const Operands& operands) {
            matmul.run({operands.out, operands.in[0], operands.in[1], operands.in.at(bias ? 2 : 3),
                        operands.in[3]});
          }};
}

// matmul copies the weights into blocks first, which for a few rows costs more than the matmul.
Kernel with_sgemm(const op::Linear& linear) {
  return {.implementation = "oneDNN sgemm", .launch = [linear](const Operands& operands) {
            const Floats data(operands);
            if (linear.residual) {
              std::copy_n(data.in[3], linear.rows * linear.outputs, data.out);
            }
            sgemm({linear.rows, linear.outputs, linear.inputs, 1, linear.residual ? 1.0F : 0.0F},
                  {data.in[0], linear.inputs}, {data.in[1], linear.inputs, /*transposed=*/true},
                  data.out, linear.outputs);
          }};
}

}  // namespace

std::vector<Kernel> lower(const op::Linear& linear) {
  require_fp32(linear.type);
  std::vector kernels{with_matmul(linear)};
  if (!linear.bias && !linear.gelu) {
    kernels.push_back(with_sgemm(linear));
  }
  return kernels;
}

std::vector<Kernel> lower(const op::LayerNormLinear& both, Backend& backend) {
  return lower_unfused(both, backend);
}

}  // namespace gpuscope::cpu
