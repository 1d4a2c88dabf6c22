#include "tune/speedup.hpp"

#include <algorithm>
#include <cmath>

#include "measure/mean.hpp"

namespace gpuscope::tune {
namespace {

// Two runs can agree by chance, so what they show is added to this much experience.
constexpr double kUsualSpread = 0.02;
constexpr double kUsualSpreadsDegrees = 2;

double relative_error_of(std::span<const double> samples, double mean) {
  return measure::mean_of_series(samples).standard_error.value_or(0) / mean;
}

double correlation_of(std::span<const double> one, std::span<const double> other) {
  const double one_mean = measure::mean_of_series(one).value;
  const double other_mean = measure::mean_of_series(other).value;
  double both = 0;
  double ones = 0;
  double others = 0;
  for (std::size_t at = 0; at < one.size(); ++at) {
    both += (one[at] - one_mean) * (other[at] - other_mean);
    ones += std::pow(one[at] - one_mean, 2);
    others += std::pow(other[at] - other_mean, 2);
  }
  return ones * others > 0 ? both / std::sqrt(ones * others) : 0;
}

}  // namespace

Timing timing_of(const Steps& run, const Steps& reference) {
  constexpr std::int64_t kFewestPairs = 10;
  constexpr double kLeastCorrelation = 0.6;
  const std::int64_t first = std::max(run.first, reference.first);
  const std::int64_t count = std::min(run.first + std::ssize(run.times_s),
                                      reference.first + std::ssize(reference.times_s)) -
                             first;
  const auto common = [&](const Steps& steps) {
    return std::span(steps.times_s)
        .subspan(static_cast<std::size_t>(first - steps.first), static_cast<std::size_t>(count));
  };
  if (count < kFewestPairs || correlation_of(common(run), common(reference)) < kLeastCorrelation) {
    const double mean_s = measure::mean_of_series(run.times_s).value;
    return {mean_s, relative_error_of(run.times_s, mean_s)};
  }
  // The steps differ by their data, so only the same steps can be set against each other.
  const double mean_s = measure::mean_of_series(common(run)).value;
  const double ratio = mean_s / measure::mean_of_series(common(reference)).value;
  std::vector<double> residuals_s;
  std::ranges::transform(common(run), common(reference), std::back_inserter(residuals_s),
                         [&](double ours_s, double theirs_s) { return ours_s - ratio * theirs_s; });
  return {ratio * measure::mean_of_series(reference.times_s).value,
          relative_error_of(residuals_s, mean_s)};
}

double mean_step_s(const Timings& timings) {
  double logarithms = 0;
  for (const Timing& timing : timings) {
    logarithms += std::log(timing.step_s);
  }
  return std::exp(logarithms / static_cast<double>(timings.size()));
}

Speedup speedup_of(const Timings& before, const Timings& after, std::span<const Timings> all) {
  double degrees = kUsualSpreadsDegrees;
  double squares = degrees * kUsualSpread * kUsualSpread;
  for (const Timings& series : all) {
    degrees += std::max(0.0, static_cast<double>(series.size()) - 1);
    for (const Timing& timing : series) {
      squares += std::pow(std::log(timing.step_s / mean_step_s(series)), 2);
    }
  }
  double variance = 0;
  for (const Timings* side : {&before, &after}) {
    for (const Timing& timing : *side) {
      variance += std::max(squares / degrees, std::pow(timing.relative_error, 2)) /
                  std::pow(static_cast<double>(side->size()), 2);
    }
  }
  const double value = mean_step_s(before) / mean_step_s(after);
  const double factor = std::exp(measure::t_quantile(degrees) * std::sqrt(variance));
  return {value, value / factor, value * factor};
}

}  // namespace gpuscope::tune
