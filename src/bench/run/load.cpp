#include "bench/run/load.hpp"

#include "base/overloaded.hpp"

namespace gpuscope::bench {

Load load_of(const op::Gemm& gemm) {
  return {.operations = static_cast<double>(2 * gemm.m * gemm.n * gemm.k),
          .bytes = static_cast<double>((gemm.m + gemm.n) * gemm.k *
                                           bytes_of(input_type(gemm.precision)) +
                                       gemm.m * gemm.n * bytes_of(output_type(gemm.precision))),
          .precision = gemm.precision};
}

Load load_of(const Operation& operation) {
  const auto matmuls = [](std::int64_t count, ElementType type) {
    return Load{.operations = 2 * static_cast<double>(count), .precision = precision_of(type)};
  };
  return std::visit(
      Overloaded{[](const op::Gemm& gemm) { return load_of(gemm); },
                 [&](const op::Linear& linear) {
                   return matmuls(linear.rows * linear.inputs * linear.outputs, linear.type);
                 },
                 [&](const op::LayerNormLinear& both) {
                   return matmuls(both.rows * both.inputs * both.outputs, both.type);
                 },
                 [&](const op::NormedLinear& linear) {
                   return matmuls((linear.swiglu ? 2 : 1) * linear.inputs * linear.outputs,
                                  linear.type);
                 },
                 [&](const op::Conv& conv) {
                   return matmuls(conv.shape.out_count() * conv.shape.fan_in(), conv.shape.type);
                 },
                 [&](const op::Attention& heads) {
                   return matmuls((heads.mask == op::Mask::causal ? 1 : 2) * heads.batch *
                                      heads.heads * heads.queries * heads.keys * heads.head_dim,
                                  heads.type);
                 },
                 [](const auto& /*other*/) { return Load{}; }},
      operation);
}

}  // namespace gpuscope::bench
