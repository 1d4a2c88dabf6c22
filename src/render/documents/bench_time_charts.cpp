#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/os/clock.hpp"
#include "bench/compare/comparison.hpp"
#include "render/charts/chart.hpp"
#include "render/documents/bench_charts.hpp"
#include "render/text.hpp"

namespace gpuscope::render {
namespace {

using bench::BenchResult;
using bench::Case;

struct Sensor {
  std::string title;
  std::string unit;
  const std::vector<double>* values;
  Maybe<double> limit;
  std::string limit_name;
  std::string style;
};

std::optional<Chart> sensor_chart(const BenchResult& result, const Sensor& sensor) {
  const std::vector<double>& at_s = result.timeline.at_s;
  std::vector<double> known = *sensor.values;
  std::erase_if(known, [](double value) { return std::isnan(value); });
  if (known.size() < 2) {
    return std::nullopt;
  }
  const auto [unit, unit_s] = time_unit(at_s.back());
  const auto [lowest, highest] = std::ranges::minmax(known);
  const double end = at_s.back() / unit_s;
  const Axis y = Axis::linear(sensor.unit == "W" ? 0 : 0.9 * lowest,
                              1.03 * std::max(highest, sensor.limit ? *sensor.limit : 0), 4);
  Chart chart({sensor.title, fmt::format("{:.0f} to {:.0f} {}", lowest, highest, sensor.unit), unit,
               sensor.unit},
              Axis::linear(0, end, 7).ending_at(end), y);
  for (const bench::SectionResult& section : result.sections) {
    if (section.start_s) {
      chart.add_band(*section.start_s / unit_s, (*section.start_s + section.duration_s) / unit_s,
                     section.name);
    }
  }
  if (sensor.limit) {
    chart.add_line(std::array{Point{0, *sensor.limit}, Point{end, *sensor.limit}}, "limit");
    chart.add_legend(fmt::format("{}, {:.0f} {}", sensor.limit_name, *sensor.limit, sensor.unit),
                     "limit");
  }
  std::vector<Point> points;
  points.reserve(at_s.size());
  for (std::size_t i = 0; i < at_s.size(); ++i) {
    points.push_back({at_s[i] / unit_s, sensor.values->at(i)});
  }
  chart.add_line(points, sensor.style);
  chart.set_options({.summary = chart.labels().caption});
  return chart;
}

Trends::Row trend_of(const std::vector<BenchResult>& history, const std::string& title,
                     const Case& latest) {
  std::vector<Point> points;
  std::vector<double> values;
  std::vector<std::time_t> times;
  for (const BenchResult& run : history) {
    const Case* const one = &run == &history.back() ? &latest : run.figure(latest.id());
    if (one == &latest ||
        (one != nullptr && compare::same_work(*one, latest) && one->revision == latest.revision)) {
      values.push_back(one->value.value_or(0));
      points.push_back({static_cast<double>(points.size()), values.back()});
      times.push_back(run.meta.start_time);
    }
  }
  // At least a fifth of the value from bottom to top, so that noise looks like noise.
  const auto [lowest, highest] = std::ranges::minmax(values);
  const double margin = std::max(0.1 * (highest - lowest), 0.1 * highest - (highest - lowest) / 2);
  const Axis x = Axis::exactly(points.size() == 1 ? -1 : 0, std::max(1.0, points.back().x));
  const Axis y = Axis::exactly(lowest - margin, highest + margin);
  const std::string unit = unit_text(latest.unit.value_or(""));
  const std::string range = fmt::format("{} to {}", number_text(lowest), number_text(highest));
  Trends::Row trend{.title = title,
                    .value = number_text(values.back()),
                    .unit = unit,
                    .range = range,
                    .caption = values.size() == 1
                                   ? "The first run"
                                   : fmt::format("{} runs, {}", values.size(), range)};
  for (std::size_t i = 0; i < points.size(); ++i) {
    trend.points.push_back(
        {{x.position(points[i].x), 100 - y.position(values[i])},
         fmt::format("{}: {} {}", os::iso_timestamp(times[i]), number_text(values[i]), unit)});
  }
  return trend;
}

// The largest batch that ran.
const Case* training_figure(const BenchResult& result) {
  const Case* found = nullptr;
  for (const Case& one : result.cases) {
    found = one.section == "train" && one.value ? &one : found;
  }
  return found;
}

}  // namespace

std::vector<Panel> sensor_charts(const BenchResult& result) {
  const gpu::Timeline& timeline = result.timeline;
  std::vector<Panel> charts;
  for (const Sensor& sensor :
       {Sensor{"Power", "W", &timeline.power_w, result.system.power_limit_w, "limit", "first"},
        Sensor{"Clock", "MHz", &timeline.sm_clock_mhz, result.system.max_sm_clock_mhz, "highest",
               "third"},
        Sensor{"Temperature", "°C", &timeline.temperature_c, {}, "", "second"}}) {
    if (const std::optional<Chart> chart = sensor_chart(result, sensor)) {
      charts.emplace_back(*chart);
    }
  }
  return charts;
}

Trends trends_of(const std::vector<BenchResult>& history) {
  if (history.empty()) {
    return {};
  }
  const BenchResult& latest = history.back();
  Trends trends{{"Figure", "This run", "Latest runs", "Count", "Range"}};
  for (const auto& [title, figure] : {std::pair{"fp16 matmul", latest.figure("gemm.fp16")},
                                      {"fp32 matmul", latest.figure("gemm.fp32")},
                                      {"Memory copy", latest.figure("bandwidth.copy")},
                                      {"Encoder", latest.figure("transformer.encoder")},
                                      {"ResNet-18 training", training_figure(latest)}}) {
    if (figure != nullptr) {
      trends.rows.push_back(trend_of(history, title, *figure));
    }
  }
  return trends;
}

}  // namespace gpuscope::render
