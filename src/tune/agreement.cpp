#include "tune/agreement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace gpuscope::tune {
namespace {

using Samples = std::vector<std::vector<double>>;

constexpr double kNotAlike = std::numeric_limits<double>::infinity();
// One pair of runs shows the size of their differences only roughly.
constexpr double kMargin = 4;
// Beyond this, no spread makes two results the same.
constexpr double kMostError = 0.25;
// A worker computes on one thread, and so may round otherwise.
constexpr double kMostErrorOfBatches = 1e-3;

std::optional<double> relative_difference(const std::vector<double>& reference,
                                          const std::vector<double>& other) {
  if (reference.size() != other.size()) {
    return kNotAlike;
  }
  double squares = 0;
  double squared_errors = 0;
  for (std::size_t at = 0; at < reference.size(); ++at) {
    if (std::isnan(reference[at]) != std::isnan(other[at])) {
      return kNotAlike;
    }
    if (!std::isnan(reference[at])) {
      squares += reference[at] * reference[at];
      squared_errors += std::pow(other[at] - reference[at], 2);
    }
  }
  // Zeros and NaNs are the same whatever was computed.
  if (squares == 0) {
    return squared_errors > 0 ? std::optional(kNotAlike) : std::nullopt;
  }
  return std::sqrt(squared_errors / squares);
}

// All as one vector, since a single loss may be near zero.
std::optional<double> difference_of_losses(const Samples& reference, const Samples& other) {
  std::vector<double> ours;
  std::vector<double> theirs;
  for (std::size_t at = 0; at < std::min(reference.size(), other.size()); ++at) {
    ours.insert(ours.end(), reference[at].begin(), reference[at].end());
    theirs.insert(theirs.end(), other[at].begin(), other[at].end());
  }
  return relative_difference(ours, theirs);
}

std::optional<double> largest_difference(const Samples& reference, const Samples& other) {
  std::optional<double> largest;
  for (std::size_t at = 0; at < std::min(reference.size(), other.size()); ++at) {
    largest = std::max(largest, relative_difference(reference[at], other[at]));
  }
  return largest;
}

double roundoff_with(Effect effect, const Spread& spread) {
  if (effect < Effect::tf32) {
    return spread.roundoff;
  }
  return std::max(spread.roundoff, roundoff_of(effect == Effect::tf32 ? "tf32" : "bf16"));
}

double allowed_error(std::optional<double> Difference::* part, const Spread& spread, Effect effect,
                     Effect beneath) {
  constexpr double kBitForBit = 1e-6;
  constexpr double kLeastOfRounding = 1e-4;
  constexpr double kRoundoffs = 8;
  const bool keeps_arithmetic = effect < Effect::rounding;
  const bool repeats =
      spread.repeated.losses.value_or(0) == 0 && spread.repeated.outputs.value_or(0) == 0;
  if (keeps_arithmetic && repeats && beneath < Effect::rounding) {
    return kBitForBit;
  }
  const double roundoff = roundoff_with(std::max(effect, beneath), spread);
  double perturbed = (spread.perturbed.*part).value_or(0);
  if (!spread.draws_random_numbers) {
    perturbed *= roundoff / spread.roundoff;
  } else if (keeps_arithmetic) {
    perturbed = 0;  // Such a change leaves the dropout as it is.
  }
  return std::max({kLeastOfRounding, kRoundoffs * roundoff,
                   kMargin * (spread.repeated.*part).value_or(0), kMargin * perturbed});
}

}  // namespace

double roundoff_of(std::string_view precision) {
  if (precision == "fp32") {
    return 0x1p-22;  // A few units in the last place, since a smaller factor rounds to 1.
  }
  return precision == "bf16" ? 0x1p-8 : 0x1p-11;
}

Difference difference_of(const Results& reference, const Results& other) {
  return {difference_of_losses(reference.losses, other.losses),
          largest_difference(reference.outputs, other.outputs),
          largest_difference(reference.batches, other.batches)};
}

Agreement judge_results(const Results& reference, const Results& other, const Spread& spread,
                        Effect effect, Effect beneath) {
  const Difference difference = difference_of(reference, other);
  // An untrained model has much the same loss on any batch, even on the same one again.
  if (effect == Effect::data && spread.repeated.batches == 0 &&
      difference.batches > kMostErrorOfBatches) {
    return {false, difference.batches};
  }
  const auto main = reference.losses.empty() ? &Difference::outputs : &Difference::losses;
  const std::optional<double> error = difference.*main;
  const std::optional<double> noise = spread.repeated.*main;
  if (!error || !noise || kMargin * *noise > kMostError) {
    return {};
  }
  if (*error > std::min(kMostError, allowed_error(main, spread, effect, beneath))) {
    return {false, error};
  }
  // A loss can hide what its model computes, as it does on random labels.
  const double allowed = allowed_error(&Difference::outputs, spread, effect, beneath);
  if (allowed <= kMostError && difference.outputs > allowed) {
    return {false, difference.outputs};
  }
  return {true, error};
}

}  // namespace gpuscope::tune
