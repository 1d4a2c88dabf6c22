#pragma once

#include "base/json.hpp"
#include "bench/compare/comparison.hpp"

// The stored names of a comparison's fields. They are a contract: add to them, and rename none.
namespace gpuscope::compare {

void fields(const auto& io, Is<Figure> auto& figure) {
  io("id", figure.id);
  io("unit", figure.unit);
  io("higher_is_better", figure.higher_is_better);
  io("before", figure.before);
  io("after", figure.after);
  io("ratio", figure.ratio);
  io("ratio_low", figure.ratio_low);
  io("ratio_high", figure.ratio_high);
  io("verdict", name_of(figure.verdict));
  io("regression", figure.regression);
  io("revised", figure.is_revised);
}

void fields(const auto& io, Is<LeftOut> auto& figure) {
  io("id", figure.id);
  io("reason", figure.reason);
}

void fields(const auto& io, Is<Difference> auto& difference) {
  io("what", difference.what);
  io("before", difference.before);
  io("after", difference.after);
}

void fields(const auto& io, Is<Gate> auto& gate) {
  io("max_regression", gate.max_regression);
  io("passed", gate.has_passed());
  io("failures", gate.failures);
  io("doubts", gate.unjudged);
}

void fields(const auto& io, Is<Comparison> auto& comparison) {
  io("before", comparison.before);
  io("after", comparison.after);
  io("differences", comparison.differences);
  io("figures", comparison.figures);
  io("not_compared", comparison.not_compared);
  io("warnings", comparison.warnings);
  io("gate", comparison.gate);
}

}  // namespace gpuscope::compare
