#include "analysis/exploration/explorer.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "analysis/exploration/tracks.hpp"
#include "analysis/phases/recorder_cost.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::exploration {
namespace {

constexpr std::size_t kMostDevices = 8;
constexpr std::size_t kMostEvents = 75'000;
constexpr std::size_t kMostSamples = 6000;

// PyTorch's older traces have the lines that ran, and its newer ones the first of each function.
// Code outside any function tells nothing either way.
bool has_lines(std::span<const TimeSample> samples) {
  bool has_first_lines = false;
  for (const TimeSample& sample : samples) {
    if (const std::optional<Where>& where = sample.site.where;
        where && where->function != "<module>") {
      if (!where->line_starts_function) {
        return true;
      }
      has_first_lines = true;
    }
  }
  return !has_first_lines;
}

// As where they differ from step to step, and only a few steps' were recorded.
bool lacks_most_shapes(const DeviceAnalysis& subject, std::span<const TimeSample> samples) {
  double with_ns = 0;
  double without_ns = 0;
  for (const TimeSample& sample : samples) {
    if (!sample.is_idle && !subject.run->operators.all()[sample.operation].inputs.empty()) {
      (sample.has_shapes ? with_ns : without_ns) += sample.ns;
    }
  }
  return without_ns > with_ns;
}

}  // namespace

Explorer::Explorer(const trace::Trace& trace) : has_ranks_(trace.timelines.size() > 1) {
  for (const trace::Timeline& timeline : trace.timelines) {
    std::set<int> used;
    for (const trace::Activity& activity : timeline.activities) {
      used.insert(activity.device);
    }
    device_count_ += used.size();
  }
}

std::string Explorer::device_name(const DeviceAnalysis& analysis) const {
  const std::optional<int> rank = has_ranks_ ? analysis.timeline().rank : std::nullopt;
  return fmt::format("{}GPU {}", rank ? fmt::format("Rank {}, ", *rank) : "", analysis.device);
}

// Ranks share a clock only if they began about together.
Ns Explorer::origin_shift_ns(const trace::Timeline& timeline) const {
  const Ns later_ns = timeline.origin_ns - first_->origin_ns;
  return std::abs(later_ns) < 60'000 * trace::kMillisecond ? later_ns : 0;
}

void Explorer::add_device(const DeviceAnalysis& analysis, bool is_subject) {
  const trace::Timeline& own = analysis.timeline();
  Timeline& timeline = exploration_.timeline;
  const std::size_t room = kMostDevices - (device_count_ > kMostDevices && !is_subject ? 1 : 0);
  if (timeline.devices.size() >= room ||
      !places_.try_emplace({&own, analysis.device}, timeline.devices.size()).second) {
    return;
  }
  if (first_ == nullptr) {
    first_ = &own;
    windows_ = windows_of(analysis);
    timeline.phases = phases_of(analysis);
    timeline.steps = steps_of(analysis);
    if (timeline.steps.size() < analysis.steady.steps.size()) {
      timeline.notes.push_back(fmt::format("Of {}, the slowest of each few in a row is drawn.",
                                           counted(std::ssize(analysis.steady.steps), "step")));
    }
  }
  const Ns later_ns = origin_shift_ns(own);
  has_other_clock_ = has_other_clock_ || later_ns != own.origin_ns - first_->origin_ns;
  timeline.end_ns = std::max(timeline.end_ns, own.end_ns + later_ns);
  Device& device = timeline.devices.emplace_back(Device{device_name(analysis), bins_of(analysis)});
  for (Bin& bin : device.bins) {
    bin.start_ns += later_ns;
    bin.end_ns += later_ns;
  }
  std::size_t left = kMostEvents / std::clamp<std::size_t>(device_count_, 1, kMostDevices);
  for (std::size_t to_come = windows_.size(); const Window& window : windows_) {
    // Each rank's times lack its own recorder's cost, so they drift apart within a burst.
    const Ns shift_ns =
        &own == first_
            ? 0
            : window.start_ns -
                  without_recorder_ns(own, with_recorder_ns(*first_, window.start_ns) - later_ns);
    const Span whole{window.start_ns - shift_ns, window.end_ns - shift_ns};
    // The first is worth as much as two of the others.
    const std::size_t share =
        to_come == windows_.size() ? 2 * left / (to_come + 1) : left / to_come;
    Span part = affordable_part(analysis, whole, window.focus_ns - shift_ns, share / 4 * 3);
    has_cut_a_window_ = has_cut_a_window_ || part.length_ns() < whole.length_ns();
    const Span launches{with_launches(analysis, part).start_ns, part.start_ns};
    part.start_ns = affordable_part(analysis, launches, part.start_ns, share / 4).start_ns;
    const auto count = [&] {
      std::size_t events = 0;
      for (const Track& track : device.tracks) {
        events += track.events.size();
      }
      return events;
    };
    if (const std::size_t before = count(); part.length_ns() > 0) {
      add_tracks(analysis, part, shift_ns, tables_, device);
      left -= std::min(left, count() - before);
    }
    --to_come;
  }
}

std::vector<Sample> Explorer::rows_of(const DeviceAnalysis& subject,
                                      std::span<const TimeSample> samples) {
  const trace::Timeline& timeline = subject.timeline();
  std::map<std::tuple<Row, Row, Cause>, Sample> rows;
  for (std::size_t count = 0; const TimeSample& sample : samples) {
    const bool is_kept = count++ < kMostSamples;
    const Row origin =
        is_kept ? tables_.origin(sample.site, tables_.op(*subject.run, subject.device,
                                                         sample.operation, sample.has_shapes))
                : 0;
    const Row kernel =
        sample.is_idle ? 0
                       : tables_.kernel(is_kept ? timeline.names[sample.kernel] : "other kernels");
    Sample& row =
        rows.try_emplace({origin, kernel, sample.cause}, Sample{origin, kernel, sample.cause})
            .first->second;
    row.ns += sample.ns;
    row.launches += sample.launches;
    row.flops += sample.flops;
    row.bytes += sample.bytes;
    row.limit_ns += sample.limit_ns;
  }
  const auto values = rows | std::views::values;
  return {values.begin(), values.end()};
}

void Explorer::add_samples(const DeviceAnalysis& subject, std::span<const TimeSample> samples) {
  exploration_.samples = rows_of(subject, samples);
  if (lacks_most_shapes(subject, samples)) {
    exploration_.shaped_samples = rows_of(subject, samples_with_shapes(subject));
  }
  if (samples.size() > kMostSamples) {
    exploration_.notes.push_back(
        fmt::format("The lightest {} of lines, operators and kernels are summed, with no place.",
                    counted(std::ssize(samples) - std::ptrdiff_t{kMostSamples}, "combination")));
  }
  exploration_.timeline.subject = places_.at({&subject.timeline(), subject.device});
  if (device_count_ > 1) {
    exploration_.notes.push_back(
        fmt::format("The source, the flame graph, the roofline and the tables are of {} alone.",
                    device_name(subject)));
  }
  exploration_.steady_ns = static_cast<double>(subject.steady_ns);
  exploration_.has_lines = has_lines(samples);
  if (const auto& rate = subject.run->kernels.card(subject.device).memory_bytes_per_s) {
    exploration_.memory_bytes_per_s = rate->value;
    exploration_.card_reference = reference_text(rate->from);
  }
}

void Explorer::add_memory(const MemoryLayers& memory) {
  exploration_.memory.at_ns = memory.at_ns;
  for (const MemoryLayers::Layer& layer : memory.layers) {
    exploration_.memory.layers.push_back({layer.kind, tables_.line(layer.where), layer.bytes});
  }
}

Exploration Explorer::finish() && {
  Timeline& timeline = exploration_.timeline;
  timeline.windows.assign(windows_.begin(), windows_.end());
  if (has_cut_a_window_) {
    timeline.notes.emplace_back(
        "A step with too many events has them for a part of it; --export-trace has them all.");
  }
  if (device_count_ > timeline.devices.size() && !timeline.devices.empty()) {
    timeline.notes.push_back(
        fmt::format("{} of {} devices are drawn.", timeline.devices.size(), device_count_));
  }
  if (has_other_clock_) {
    timeline.notes.emplace_back("The ranks share no clock, so each is drawn from its own start.");
  }
  if (tables_.has_left_out()) {
    exploration_.notes.emplace_back("Some names and frames are left out, to keep the page small.");
  }
  return std::move(exploration_);
}

}  // namespace gpuscope::analysis::exploration
