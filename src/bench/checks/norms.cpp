#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <ranges>

#include "bench/checks/expectation.hpp"
#include "bench/checks/windows.hpp"

namespace gpuscope::bench {
namespace {

struct Moments {
  double mean = 0;
  double variance = 0;

  double deviation() const { return std::sqrt(variance + op::kNormEpsilon); }
  double normalised(double value) const { return (value - mean) / deviation(); }
};

Moments moments_of(const Numbers& values, bool about_zero = false) {
  const auto count = static_cast<double>(values.size());
  Moments moments{.mean = about_zero ? 0 : std::reduce(values.begin(), values.end()) / count};
  for (const double value : values) {
    moments.variance += (value - moments.mean) * (value - moments.mean) / count;
  }
  return moments;
}

Numbers channel_of(const op::BatchNorm& norm, const Probe& probe, std::size_t input,
                   std::int64_t channel) {
  return probe.in(input, channel, norm.rows, norm.channels);
}

// The gradient of the norm's own result: both parts of dy, where ReLU let the value through.
Numbers gradient_before_relu(const op::BatchNormGradient& gradient, const Probe& probe,
                             std::int64_t channel) {
  const op::BatchNorm& norm = gradient.forward;
  Numbers sum = channel_of(norm, probe, 0, channel);
  if (gradient.two_parts) {
    const Numbers other = channel_of(norm, probe, 6, channel);
    std::ranges::transform(sum, other, sum.begin(), std::plus{});
  }
  if (norm.relu) {
    const Numbers y = channel_of(norm, probe, 5, channel);
    for (std::size_t row = 0; row < sum.size(); ++row) {
      sum[row] = y[row] > 0 ? sum[row] : 0;
    }
  }
  return sum;
}

// One channel of a batch norm's input.
struct Channel {
  Channel(const op::BatchNorm& norm, const Probe& probe, std::int64_t number)
      : x(channel_of(norm, probe, 0, number)),
        moments(moments_of(x)),
        scale(probe.in_at(1, number)),
        shift(probe.in_at(2, number)) {}

  double in(std::int64_t row) const { return x.at(static_cast<std::size_t>(row)); }
  double out(std::int64_t row) const { return moments.normalised(in(row)) * scale + shift; }

  Numbers x;
  Moments moments;
  double scale;
  double shift;
};

// The statistics of a few channels, each of which goes to `use` for the rest.
Expectations expect_statistics(const op::BatchNorm& norm, Probe& probe,
                               const std::function<void(std::int64_t, const Channel&)>& use) {
  constexpr double kKept = 1 - op::BatchNorm::kMomentum;
  const auto rows = static_cast<double>(norm.rows);
  Expectation statistics{.output = 1};
  Expectation running{.output = 2, .writes = Writes::in_place};
  for (const std::int64_t number : probe.pick(norm.channels, 1)) {
    const Channel channel(norm, probe, number);
    const auto [mean, variance] = channel.moments;
    const Indices places{number, norm.channels + number};
    const Numbers before = probe.out(2, places);
    statistics.add(places[0], mean);
    statistics.add(places[1], variance);
    running.add(places[0], std::lerp(mean, before[0], kKept));
    running.add(places[1], std::lerp(variance * rows / (rows - 1), before[1], kKept));
    use(number, channel);
  }
  return {statistics, running};
}

Expectations expect_gradients(const op::BatchNorm& norm, Probe& probe,
                              const std::function<Numbers(std::int64_t channel)>& dz_of) {
  const auto rows = static_cast<double>(norm.rows);
  Expectation dx;
  Expectation d_scale{.output = 1};
  Expectation d_shift{.output = 2};
  Expectation d_residual{.output = 3};
  for (const std::int64_t channel : probe.pick(norm.channels, 1)) {
    const Moments moments{probe.in_at(4, channel), probe.in_at(4, norm.channels + channel)};
    const Numbers dz = dz_of(channel);
    Numbers normalised = channel_of(norm, probe, 1, channel);
    for (double& value : normalised) {
      value = moments.normalised(value);
    }
    const Total along_scale = dot(dz, normalised);
    const Total along_shift = dot(dz, Numbers(dz.size(), 1));
    add_total(d_scale, channel, along_scale);
    add_total(d_shift, channel, along_shift);

    const double factor = probe.in_at(2, channel) / moments.deviation();
    // ReLU leaves many rows next to nothing, and a sample may hold only those.
    dx.typical =
        std::max(dx.typical.value_or(0), std::abs(factor) * std::sqrt(along_shift.squares / rows));
    for (const std::int64_t row : probe.pick(norm.rows, 16)) {
      const auto at = static_cast<std::size_t>(row);
      const double common = (along_shift.sum + normalised[at] * along_scale.sum) / rows;
      dx.add(row * norm.channels + channel, factor * (dz[at] - common));
      d_residual.add(row * norm.channels + channel, dz[at]);
    }
  }
  Expectations all{dx, d_scale, d_shift};
  if (norm.residual) {
    all.push_back(d_residual);
  }
  return all;
}

Windows windows_of(const op::NormPool& pool) { return {pool.in_size, pool.out_size(), 3, 2}; }

// The first tap whose pixel comes out largest.
std::int64_t winning_tap(const Windows& windows, const Channel& channel, std::int64_t out_pixel) {
  const auto rank = [&](std::int64_t tap) {
    const auto pixel = windows.input_of(out_pixel, tap);
    return pixel ? std::copysign(1, channel.scale) * channel.in(*pixel) : -HUGE_VAL;
  };
  return std::ranges::max(std::views::iota(std::int64_t{0}, windows.taps()), {}, rank);
}

}  // namespace

Expectations expect(const op::BatchNorm& norm, Probe& probe) {
  Expectation out{.typical = 1};
  Expectations all =
      expect_statistics(norm, probe, [&](std::int64_t number, const Channel& channel) {
        for (const std::int64_t row : probe.pick(norm.rows, 16)) {
          const std::int64_t index = row * norm.channels + number;
          const double value = channel.out(row) + (norm.residual ? probe.in_at(3, index) : 0);
          out.add(index, norm.relu ? std::max(0.0, value) : value);
        }
      });
  all.push_back(out);
  return all;
}

Expectations expect(const op::BatchNormGradient& gradient, Probe& probe) {
  return expect_gradients(gradient.forward, probe, [&](std::int64_t channel) {
    return gradient_before_relu(gradient, probe, channel);
  });
}

Expectations expect(const op::NormPool& pool, Probe& probe) {
  // Closer to zero than this, rounding decides whether ReLU lets a value through.
  constexpr double kBorderline = 1e-3;
  const Windows windows = windows_of(pool);
  Expectation out{.typical = 1};
  Expectation winners{.output = 3, .exact = true};
  Expectations all =
      expect_statistics(pool.norm(), probe, [&](std::int64_t number, const Channel& channel) {
        for (const std::int64_t out_pixel : probe.pick(pool.out_count() / pool.channels, 32)) {
          const std::int64_t index = out_pixel * pool.channels + number;
          const std::int64_t tap = winning_tap(windows, channel, out_pixel);
          const std::int64_t pixel = windows.input_of(out_pixel, tap).value_or(0);
          const double value = channel.out(pixel);
          out.add(index, std::max(0.0, value));
          winners.add(pool.out_count() + index, channel.in(pixel));
          if (std::abs(value) > kBorderline) {
            winners.add(index, value > 0 ? static_cast<double>(tap + 1) : 0);
          }
        }
      });
  all.insert(all.end(), {out, winners});
  return all;
}

Expectations expect(const op::NormPoolGradient& gradient, Probe& probe) {
  const op::NormPool& pool = gradient.forward;
  const Windows windows = windows_of(pool);
  const op::BatchNorm pooled{pool.type, pool.out_count() / pool.channels, pool.channels};
  return expect_gradients(pool.norm(), probe, [&](std::int64_t channel) {
    const Numbers dy = gradient_before_relu({pooled, /*two_parts=*/true}, probe, channel);
    const Numbers places = channel_of(pooled, probe, 5, channel);
    Numbers dz(static_cast<std::size_t>(pool.norm().rows));
    for (std::size_t at = 0; at < dy.size(); ++at) {
      const auto tap = static_cast<std::int64_t>(places[at]) - 1;
      if (const auto pixel = windows.input_of(static_cast<std::int64_t>(at), tap);
          tap >= 0 && pixel) {
        dz.at(static_cast<std::size_t>(*pixel)) += dy[at];
      }
    }
    return dz;
  });
}

Expectations expect(const op::RowNorm& norm, Probe& probe) {
  const Numbers scale = probe.in(1, 0, norm.columns);
  const Numbers shift = norm.rms ? Numbers(scale.size()) : probe.in(2, 0, norm.columns);
  Expectation out;
  for (const std::int64_t row : probe.pick(norm.rows, 3)) {
    const Numbers x = probe.in(0, row * norm.in_row_stride, norm.columns);
    const Moments moments = moments_of(x, norm.rms);
    for (std::size_t i = 0; i < x.size(); ++i) {
      out.add(row * norm.columns + static_cast<std::int64_t>(i),
              moments.normalised(x[i]) * scale[i] + shift[i]);
    }
  }
  return {out};
}

Expectations expect(const op::LayerNormLinear& both, Probe& probe) {
  const Numbers scale = probe.in(3, 0, both.inputs);
  const Numbers shift = probe.in(4, 0, both.inputs);
  return expect(both.linear(), probe, [&](Numbers x) {
    const Moments moments = moments_of(x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i] = moments.normalised(x[i]) * scale[i] + shift[i];
    }
    return x;
  });
}

}  // namespace gpuscope::bench
