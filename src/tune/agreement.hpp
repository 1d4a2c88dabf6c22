#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tune/change.hpp"

// Whether two runs computed the same. docs/tune.md gives the rule in words.
namespace gpuscope::tune {

// Samples of a run's first steps. NaN stands for whatever is not finite.
struct Results {
  std::vector<std::vector<double>> losses;
  std::vector<std::vector<double>> outputs;  // Of its models, before any weight has changed.
  std::vector<std::vector<double>> batches;  // From its loaders.
};

// A rounding error in "fp32", "tf32", "fp16" or "bf16", as a share of the value.
double roundoff_of(std::string_view precision);

// Relative differences, by the Euclidean norm. Nothing where there is nothing to compare.
struct Difference {
  std::optional<double> losses;
  std::optional<double> outputs;
  std::optional<double> batches;
};

Difference difference_of(const Results& reference, const Results& other);

// How much runs of the original differ.
struct Spread {
  double roundoff = 0;  // Of the precision in which it computes.
  Difference repeated;
  Difference perturbed;               // With its weights moved by `roundoff`, and other dropout.
  bool draws_random_numbers = false;  // Within a model.
};

struct Agreement {
  std::optional<bool> agrees;  // Nothing if the results could not be compared.
  std::optional<double> error;
};

// `other` has a change with `effect` on top of those of `reference`, whose largest is `beneath`.
Agreement judge_results(const Results& reference, const Results& other, const Spread& spread,
                        Effect effect, Effect beneath);

}  // namespace gpuscope::tune
