#include "measure/mean.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace gpuscope::measure {
namespace {

constexpr std::int64_t kMostBatches = 10;

double mean_of(std::span<const double> samples) {
  return std::reduce(samples.begin(), samples.end()) / static_cast<double>(samples.size());
}

// The method of batch means: stretches of the series are less alike than its neighbours are.
double variance_by_batches(std::span<const double> samples, double mean) {
  const std::size_t batches = std::min<std::size_t>(samples.size(), kMostBatches);
  double squares = 0;
  for (std::size_t at = 0; at < batches; ++at) {
    const std::size_t first = at * samples.size() / batches;
    const auto batch = samples.subspan(first, (at + 1) * samples.size() / batches - first);
    squares += static_cast<double>(batch.size()) * std::pow(mean_of(batch) - mean, 2);
  }
  return squares / static_cast<double>((batches - 1) * samples.size());
}

// For a short series that wanders, whose batches are still alike: a first-order autoregression.
double variance_by_autocorrelation(std::span<const double> samples, double mean) {
  double squares = 0;
  double products = 0;
  for (std::size_t at = 0; at < samples.size(); ++at) {
    squares += std::pow(samples[at] - mean, 2);
    products += at > 0 ? (samples[at] - mean) * (samples[at - 1] - mean) : 0;
  }
  const auto count = static_cast<double>(samples.size());
  const double seen = squares > 0 ? products / squares : 0;
  // Measured about its own mean, a series seems less correlated than it is.
  const double correlation = std::clamp(seen + (1 + 4 * seen) / count, -1.0, 1 - 1 / count);
  return squares / (count * (count - 1)) * std::min(count, (1 + correlation) / (1 - correlation));
}

// The mean of the samples at each place in a cycle of this length.
std::vector<double> pattern_of(std::span<const double> samples, std::size_t period) {
  std::vector<double> pattern(period);
  for (std::size_t place = 0; place < period; ++place) {
    double count = 0;
    for (std::size_t at = place; at < samples.size(); at += period) {
      pattern[place] += samples[at];
      ++count;
    }
    pattern[place] /= count;
  }
  return pattern;
}

// After how many samples the series repeats itself, as with logging in every tenth step, or 1. It
// is the best by the Bayesian information criterion, with a penalty for the search on top.
std::size_t period_of(std::span<const double> samples, double mean) {
  constexpr std::size_t kFewestCycles = 3;
  constexpr double kSearchPenalty = 12;
  // The search takes the square of this.
  constexpr std::size_t kMostSearched = 3072;
  std::vector<double> centered(std::min(samples.size(), kMostSearched));
  std::ranges::transform(samples.first(centered.size()), centered.begin(),
                         [&](double sample) { return sample - mean; });
  const double squares =
      std::inner_product(centered.begin(), centered.end(), centered.begin(), 0.0);
  const auto count = static_cast<double>(centered.size());
  const auto criterion = [&](std::size_t period) {
    const std::vector<double> pattern = pattern_of(centered, period);
    double left = squares;
    for (std::size_t place = 0; place < period; ++place) {
      const std::size_t cycles = (centered.size() - place + period - 1) / period;
      left -= static_cast<double>(cycles) * pattern[place] * pattern[place];
    }
    // Rounding must not choose among the multiples of an exact period.
    return count * std::log(std::max(left, 1e-9 * squares)) +
           static_cast<double>(period) * std::log(count);
  };
  std::size_t best = 1;
  double least = criterion(1) - kSearchPenalty;
  for (std::size_t period = 2; period * kFewestCycles <= centered.size(); ++period) {
    if (const double own = criterion(period); own < least) {
      least = own;
      best = period;
    }
  }
  return best;
}

// A long series is judged by about 100 blocks, within which slow steps that come by the clock
// cancel out. Each is of whole cycles, since a slow step's larger noise would hide that the series
// drifts.
std::vector<double> block_means(std::span<const double> samples, std::size_t period) {
  constexpr std::size_t kBlocks = 100;
  const std::size_t size = period * std::max<std::size_t>(1, samples.size() / period / kBlocks);
  std::vector<double> means;
  for (; samples.size() >= size; samples = samples.subspan(size)) {
    means.push_back(mean_of(samples.first(size)));
  }
  return means;
}

double variance_of_noise(std::span<const double> samples, std::size_t period) {
  const std::vector<double> blocks = block_means(samples, period);
  return std::max(variance_by_batches(samples, mean_of(samples)),
                  variance_by_autocorrelation(blocks, mean_of(blocks)));
}

// A pattern that repeats is no noise: every run has it. It adds only what an unfinished cycle
// moves the mean by.
double variance_of_mean(std::span<const double> samples, double mean) {
  const std::size_t period = period_of(samples, mean);
  if (period == 1) {
    return variance_of_noise(samples, period);
  }
  const std::vector<double> pattern = pattern_of(samples, period);
  std::vector<double> noise(samples.size());
  for (std::size_t at = 0; at < samples.size(); ++at) {
    noise[at] = samples[at] - pattern[at % period];
  }
  // The pattern has taken some of the noise with it.
  const double regained =
      static_cast<double>(samples.size() - 1) / static_cast<double>(samples.size() - period);
  return regained * variance_of_noise(noise, period) + std::pow(mean - mean_of(pattern), 2);
}

}  // namespace

double t_quantile(double degrees) {
  constexpr std::array kQuantiles{12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262,
                                  2.228,  2.201, 2.179, 2.160, 2.145, 2.131, 2.120, 2.110, 2.101};
  static_assert(kQuantiles.size() == 2 * (kMostBatches - 1));
  return kQuantiles.at(static_cast<std::size_t>(std::clamp<double>(degrees, 1, kQuantiles.size())) -
                       1);
}

Mean mean_of_series(std::span<const double> samples) {
  Mean mean{std::ssize(samples), mean_of(samples)};
  if (mean.count > 1) {
    mean.standard_error = std::sqrt(variance_of_mean(samples, mean.value));
  }
  return mean;
}

std::optional<double> ratio_error_factor(const Mean& one, const Mean& other) {
  // Of the ratio's logarithm, with Welch's degrees of freedom.
  double variance = 0;
  double spread = 0;
  for (const Mean& mean : {one, other}) {
    if (!mean.standard_error || mean.count < 2) {
      return std::nullopt;
    }
    const double own = std::pow(*mean.standard_error / mean.value, 2);
    variance += own;
    spread += own * own / static_cast<double>(std::min(mean.count, kMostBatches) - 1);
  }
  if (!std::isfinite(spread)) {
    return std::nullopt;
  }
  return spread > 0 ? std::exp(t_quantile(variance * variance / spread) * std::sqrt(variance)) : 1;
}

}  // namespace gpuscope::measure
