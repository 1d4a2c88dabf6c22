#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "bench/models/network.hpp"

// What a step should write, worked out in float64 from the inputs that it really has. An error then
// shows at the step that made it, and does not grow from layer to layer.
namespace gpuscope::bench {

enum class Writes : std::uint8_t {
  all,      // Every element, without reading any.
  in_place  // It reads the tensor, or writes only a part.
};

struct Expectation {
  std::size_t output = 0;  // In Step::out.
  Writes writes = Writes::all;
  bool exact = false;
  // The size that errors are judged against. By default the RMS of `values`, which will not do
  // for a few sums that may all cancel.
  std::optional<double> typical;
  std::vector<std::int64_t> indices;
  std::vector<double> values;

  void add(std::int64_t index, double value) {
    indices.push_back(index);
    values.push_back(value);
  }
};

using Expectations = std::vector<Expectation>;
using Indices = std::vector<std::int64_t>;
using Numbers = std::vector<double>;

// Reads a step's operands before it runs, and picks the outputs to look at.
class Probe {
 public:
  // `coverage` multiplies the number of outputs that are picked.
  Probe(Backend& backend, const Step& step, std::uint32_t seed, std::int64_t coverage)
      : backend_(&backend), step_(&step), seed_(seed), coverage_(coverage) {}

  Indices pick(std::int64_t count, std::int64_t wanted);

  Numbers in(std::size_t input, const Indices& indices) const;
  Numbers in(std::size_t input, std::int64_t first, std::int64_t count,
             std::int64_t step = 1) const;
  Numbers out(std::size_t output, const Indices& indices) const;
  double in_at(std::size_t input, std::int64_t index) const { return in(input, index, 1).at(0); }

 private:
  Backend* backend_;
  const Step* step_;
  std::uint32_t seed_;
  std::int64_t coverage_;
};

// A sum, with the size that it would typically have if its terms' signs were random.
struct Total {
  double sum = 0;
  double squares = 0;

  void add(double term) {
    sum += term;
    squares += term * term;
  }
};

void add_total(Expectation& expectation, std::int64_t index, const Total& total);
Total dot(const Numbers& a, const Numbers& b);
Numbers softmax(Numbers scores);

// dense.cpp
Expectations expect(const op::Copy& copy, Probe& probe);
Expectations expect(const op::Gemm& gemm, Probe& probe);
// `prepare` turns a row of in[0] into the one that is multiplied.
using PrepareRow = std::function<Numbers(Numbers)>;
Expectations expect(const op::Linear& linear, Probe& probe,
                    const PrepareRow& prepare = std::identity{});
Expectations expect(const op::SumRows& sum, Probe& probe);
Expectations expect(const op::CrossEntropy& loss, Probe& probe);
Expectations expect(const op::Sgd& sgd, Probe& probe);

// images.cpp
Expectations expect(const op::Conv& conv, Probe& probe);
Expectations expect(const op::AveragePool& pool, Probe& probe);
Expectations expect(const op::AveragePoolGradient& gradient, Probe& probe);

// norms.cpp
Expectations expect(const op::BatchNorm& norm, Probe& probe);
Expectations expect(const op::BatchNormGradient& gradient, Probe& probe);
Expectations expect(const op::NormPool& pool, Probe& probe);
Expectations expect(const op::NormPoolGradient& gradient, Probe& probe);
Expectations expect(const op::RowNorm& norm, Probe& probe);
Expectations expect(const op::LayerNormLinear& both, Probe& probe);

// sequences.cpp
Expectations expect(const op::Attention& attention, Probe& probe);
Expectations expect(const op::RotateAndCache& rotate, Probe& probe);
Expectations expect(const op::SwiGlu& gate, Probe& probe);
Expectations expect(const op::NormedLinear& linear, Probe& probe);
Expectations expect(const op::Embedding& embedding, Probe& probe);
Expectations expect(const op::NextToken& next, Probe& probe);

}  // namespace gpuscope::bench
