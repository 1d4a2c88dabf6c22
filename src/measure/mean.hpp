#pragma once

#include <cstdint>
#include <optional>
#include <span>

// Means of series whose neighbours are alike, as a program's steps are.
namespace gpuscope::measure {

struct Mean {
  std::int64_t count = 0;
  double value = 0;
  std::optional<double> standard_error;  // A single sample has none.
};

// Needs at least one sample, and takes them in the order in which they came.
Mean mean_of_series(std::span<const double> samples);

// Student's t at 97.5%. Beyond 18 degrees of freedom it stays as it is there.
double t_quantile(double degrees);

// The 95% confidence interval of `one` over `other` reaches this factor each way.
std::optional<double> ratio_error_factor(const Mean& one, const Mean& other);

}  // namespace gpuscope::measure
