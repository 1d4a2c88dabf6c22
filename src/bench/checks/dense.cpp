#include <cmath>

#include "bench/checks/expectation.hpp"
#include "bench/workloads/reference.hpp"

namespace gpuscope::bench {
namespace {

// The matmul's outputs where some rows cross some columns.
Expectation sample_matmul(const op::Gemm& gemm, Probe& probe,
                          const PrepareRow& prepare = std::identity{}) {
  const Indices columns = probe.pick(gemm.n, 6);
  std::vector<Numbers> b_columns;
  for (const std::int64_t column : columns) {
    b_columns.push_back(gemm.b_transposed ? probe.in(1, column * gemm.k, gemm.k)
                                          : probe.in(1, column, gemm.k, gemm.n));
  }
  Expectation matmul;
  for (const std::int64_t row : probe.pick(gemm.m, 4)) {
    const Numbers a_row = prepare(gemm.a_transposed ? probe.in(0, row, gemm.k, gemm.m)
                                                    : probe.in(0, row * gemm.k, gemm.k));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      add_total(matmul, row * gemm.n + columns[i], dot(a_row, b_columns[i]));
    }
  }
  return matmul;
}

}  // namespace

Expectations expect(const op::Copy& copy, Probe& probe) {
  const Indices indices = probe.pick(copy.count, 64);
  return {{.exact = true, .indices = indices, .values = probe.in(0, indices)}};
}

Expectations expect(const op::Gemm& gemm, Probe& probe) { return {sample_matmul(gemm, probe)}; }

Expectations expect(const op::Linear& linear, Probe& probe, const PrepareRow& prepare) {
  Expectation out = sample_matmul(
      {.m = linear.rows, .n = linear.outputs, .k = linear.inputs, .b_transposed = true}, probe,
      prepare);
  const Numbers nothing(out.indices.size());
  Indices columns;
  for (const std::int64_t index : out.indices) {
    columns.push_back(index % linear.outputs);
  }
  const Numbers bias = linear.bias ? probe.in(2, columns) : nothing;
  const Numbers residual = linear.residual ? probe.in(3, out.indices) : nothing;
  for (std::size_t i = 0; i < out.values.size(); ++i) {
    const double value = out.values[i] + bias[i];
    out.values[i] = (linear.gelu ? gelu(value) : value) + residual[i];
  }
  return {out};
}

Expectations expect(const op::SumRows& sum, Probe& probe) {
  const Numbers ones(static_cast<std::size_t>(sum.rows), 1);
  Expectation out;
  for (const std::int64_t column : probe.pick(sum.columns, 8)) {
    add_total(out, column, dot(probe.in(0, column, sum.rows, sum.columns), ones));
  }
  return {out};
}

Expectations expect(const op::CrossEntropy& loss, Probe& probe) {
  const Numbers labels = probe.in(1, 0, loss.rows);
  const auto rows = static_cast<double>(loss.rows);
  Expectation gradient;
  double mean = 0;
  for (std::int64_t row = 0; row < loss.rows; ++row) {
    Numbers chances = softmax(probe.in(0, row * loss.classes, loss.classes));
    double& right = chances.at(static_cast<std::size_t>(labels.at(static_cast<std::size_t>(row))));
    mean -= std::log(right) / rows;
    right -= 1;
    for (std::int64_t index = row * loss.classes; const double chance : chances) {
      gradient.add(index++, chance / rows * loss.loss_scale);
    }
  }
  return {gradient, {.output = 1, .typical = 1, .indices = {0}, .values = {mean}}};
}

Expectations expect(const op::Sgd& sgd, Probe& probe) {
  const Indices indices = probe.pick(sgd.count, 512);
  const Numbers gradients = probe.in(0, indices);
  Numbers weights = probe.out(0, indices);
  Numbers velocities = probe.out(1, indices);
  for (std::size_t i = 0; i < indices.size(); ++i) {
    velocities[i] = sgd.momentum * velocities[i] + gradients[i] / sgd.loss_scale;
    weights[i] -= sgd.rate * velocities[i];
  }
  Expectations all{
      {.writes = Writes::in_place, .indices = indices, .values = weights},
      {.output = 1, .writes = Writes::in_place, .indices = indices, .values = velocities}};
  if (sgd.type != ElementType::fp32) {
    all.push_back({.output = 2, .indices = indices, .values = weights});
  }
  return all;
}

}  // namespace gpuscope::bench
