#include "analysis/figures.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/operator_tables.hpp"
#include "analysis/operators/kernel_table.hpp"
#include "analysis/phases/bursts.hpp"
#include "analysis/phases/phase_table.hpp"
#include "analysis/phases/recorder_cost.hpp"
#include "analysis/ranks.hpp"
#include "analysis/series.hpp"
#include "analysis/summary.hpp"
#include "analysis/warnings.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

using trace::Timeline;

void check(const Bounds& bounds, const Timeline& timeline) {
  if (timeline.is_memory_snapshot && (bounds.from_ns || bounds.to_ns)) {
    throw UsageError(fmt::format(
        "{:?} is a memory snapshot, which is read as a whole; leave out --from and --to",
        timeline.file));
  }
  if (bounds.from_ns >= timeline.end_ns) {
    throw UsageError(fmt::format(
        "--from lies past the end of {:?}, which lasts {}; it counts from the first record",
        timeline.file, format_duration(trace::seconds(timeline.end_ns))));
  }
}

// Rare stalls are left out of the traced steps, which so stand for only this share of the loop.
void scale_to_loop(double traced_share, Diagnosis& diagnosis) {
  Summary& summary = diagnosis.summary;
  summary.idle_share = 1 - traced_share * (1 - summary.idle_share.value_or(0));
  if (summary.launches_per_s) {
    *summary.launches_per_s *= traced_share;
  }
  if (summary.mfu) {
    *summary.mfu *= traced_share;
  }
  if (summary.headroom) {
    *summary.headroom /= traced_share;
  }
  if (diagnosis.step) {
    diagnosis.step->mean_ms /= traced_share;
  }
  std::optional<double>& utilization =
      diagnosis.devices[static_cast<std::size_t>(diagnosis.subject.value_or(0))].utilization;
  utilization = utilization.value_or(0) * traced_share;
}

void describe_device(const std::vector<trace::GpuLog>& logs, const Bounds& bounds,
                     Figures& figures) {
  const DeviceAnalysis& analysis = *figures.device;
  const Timeline& timeline = analysis.timeline();
  const SteadyPart& part = analysis.steady;
  Diagnosis& diagnosis = figures.diagnosis;
  Steady steady{trace::seconds(part.span.start_ns), trace::seconds(part.span.end_ns),
                trace::seconds(timeline.end_ns), part.chosen_by};
  diagnosis.step = part.step;
  diagnosis.summary = summary_of(analysis);
  add_operator_tables(analysis, diagnosis);
  diagnosis.series = utilization_over_time(analysis);
  if (timeline.recorded && is_in_bursts(timeline)) {
    BetweenBursts between = look_between_bursts(analysis, *timeline.recorded, logs, bounds);
    steady.to_s = steady.from_s + between.loop_s;
    diagnosis.warnings = std::move(between.warnings);
    if (between.series) {
      diagnosis.series = std::move(between.series);
    }
    if (between.stalls) {
      scale_to_loop(1 - between.stalls->share, diagnosis);
    }
    figures.rare_stalls = std::move(between.stalls);
  }
  diagnosis.steady = steady;
  diagnosis.phases = phase_table(analysis, diagnosis.step);
  std::ranges::move(warnings_of(analysis), std::back_inserter(diagnosis.warnings));
}

void describe_run(bool has_counters, Figures& figures) {
  const Run& run = *figures.run;
  const Timeline& timeline = *run.timeline;
  Diagnosis& diagnosis = figures.diagnosis;
  diagnosis.framework = name_of(run.framework);
  diagnosis.coverage = coverage_of(timeline);
  if (const std::optional<trace::Recorded>& recorded = timeline.recorded) {
    diagnosis.recording = {recorded->command, recorded->host, std::ssize(recorded->bursts),
                           recorder_share(timeline), /*command_is_masked=*/true};
  }
  diagnosis.kernels =
      figures.device ? kernel_table(run, figures.device->steady.parts) : kernel_table(run);
  diagnosis.limitation = why_untraced(timeline);
  figures.shows_the_gpu = !diagnosis.limitation;
  if (diagnosis.limitation && !timeline.is_memory_snapshot &&
      !(timeline.recorded && timeline.recorded->was_attached)) {
    diagnosis.warnings.push_back(
        fmt::format("{:?} has no kernel records, which is no sign of an idle GPU", timeline.file));
  }
  if (has_counters && run.kernels.counted() == 0) {
    diagnosis.warnings.emplace_back(
        "none of the counted kernels is in the timeline, so the counters are left out; analyze "
        "them alone");
  }
}

Figures figures_of_timelines(const trace::Trace& trace, const Bounds& bounds,
                             const SavedCards& saved, const OnDevice& on_device) {
  Figures figures;
  // One rank's graph is in memory at a time.
  const auto open = [&](std::size_t at, std::optional<int> device) {
    const Timeline& timeline = trace.timelines[at];
    if (!figures.run || figures.timeline != at) {
      figures.device.reset();
      figures.run.reset();
      figures.run = std::make_unique<Run>(timeline, trace.counters, saved);
      figures.timeline = at;
    }
    if (device && (!figures.device || figures.device->device != *device)) {
      figures.device.reset();
      figures.device = std::make_unique<DeviceAnalysis>(
          *figures.run, *device, find_steady_part(*figures.run, *device, bounds));
    }
  };
  std::vector<RankSummary> ranks;
  for (std::size_t at = 0; at < trace.timelines.size(); ++at) {
    check(bounds, trace.timelines[at]);
    std::set<int> devices;
    std::ranges::transform(trace.timelines[at].activities, std::inserter(devices, devices.end()),
                           &trace::Activity::device);
    for (const int device : devices) {
      open(at, device);
      if (trace.timelines.size() > 1 || devices.size() > 1) {
        on_device(*figures.device);
      }
      ranks.push_back(summarize_rank(*figures.device, at));
      figures.diagnosis.devices.push_back(ranks.back().use);
    }
  }
  if (ranks.empty()) {
    open(0, std::nullopt);
  } else {
    const std::size_t subject = choose_subject(ranks);
    figures.diagnosis.subject = subject;
    open(ranks[subject].timeline, ranks[subject].use.id);
    describe_device(trace.logs, bounds, figures);
  }
  describe_run(!trace.counters.empty(), figures);
  figures.diagnosis.straggler = find_straggler(ranks);
  figures.most_straggler_speedup = most_straggler_speedup(ranks);
  return figures;
}

// A summary has all of a run's launches, and counters have a few, so its times come first.
std::vector<trace::Counters> launches_of(const trace::Trace& trace) {
  std::vector<trace::Counters> rows;
  for (const trace::KernelSummary& summary : trace.kernel_summaries) {
    rows.insert(rows.end(), summary.rows.begin(), summary.rows.end());
  }
  if (!trace.counters.empty()) {
    for (trace::Counters& row : rows) {
      row.device_name = trace.counters.front().device_name;
      row.multiprocessors = trace.counters.front().multiprocessors;
    }
  }
  return rows.empty() ? trace.counters : rows;
}

Figures figures_of_counters(const trace::Trace& trace) {
  const std::vector<trace::Counters> launches = launches_of(trace);
  Figures figures{.launches = std::make_unique<Timeline>(as_timeline(launches))};
  const Timeline& timeline = *figures.launches;
  figures.run = std::make_unique<Run>(timeline, trace.counters);
  const Run& run = *figures.run;
  Diagnosis& diagnosis = figures.diagnosis;
  const bool has_times = timeline.end_ns > 0;
  std::map<int, double> busy_s;
  for (const auto& [id, device] : timeline.devices) {
    DeviceUse& use = diagnosis.devices.emplace_back(DeviceUse{id});
    use.name = device.name.empty() ? std::nullopt : std::optional(device.name);
    for (const trace::Counters& launch : launches) {
      use.kernels = use.kernels.value_or(0) + (launch.device == id ? launch.launches() : 0);
      busy_s[id] += launch.device == id ? launch.duration_s.value_or(0) : 0;
    }
    use.busy_s = has_times ? std::optional(busy_s[id]) : std::nullopt;
  }
  const auto busiest = std::ranges::max_element(diagnosis.devices, {}, &DeviceUse::busy_s);
  diagnosis.subject = busiest - diagnosis.devices.begin();
  diagnosis.framework = name_of(run.framework);
  diagnosis.kernels = kernel_table(run);
  const Span whole{0, timeline.end_ns};
  figures.device = std::make_unique<DeviceAnalysis>(
      run, busiest->id, SteadyPart{.span = whole, .windows = {whole}, .parts = {whole}});
  for (Kernel& kernel : diagnosis.kernels) {
    kernel.total_s = has_times ? kernel.total_s : std::nullopt;
  }
  diagnosis.limitation = {
      "Counters show how well each kernel runs, but not what happens between them",
      "Record a few steps with torch.profiler or `nsys profile`, and analyze that together with "
      "this file"};
  if (!trace.kernel_summaries.empty()) {
    diagnosis.limitation = {
        "The sums of `nsys stats` show which kernels take the time, but not when or why the GPU "
        "was idle, nor which GPU ran them",
        "Analyze the .nsys-rep that they were made from, or the file that `nsys export --type "
        "sqlite` makes of it"};
    if (!trace.counters.empty() && run.kernels.counted() == 0) {
      diagnosis.warnings.emplace_back(
          "none of the counted kernels is in the summary, so the counters are left out; analyze "
          "them alone");
    }
  }
  return figures;
}

}  // namespace

Figures figures_of(const trace::Trace& trace, const Bounds& bounds, const SavedCards& saved,
                   const OnDevice& on_device) {
  if (!trace.timelines.empty()) {
    return figures_of_timelines(trace, bounds, saved, on_device);
  }
  if (trace.counters.empty() && trace.kernel_summaries.empty()) {
    return {};
  }
  if (bounds.from_ns || bounds.to_ns) {
    throw UsageError(fmt::format(
        "--from and --to need a timeline or a log, and {} have no times; leave them out",
        trace.kernel_summaries.empty() ? "counters" : "sums"));
  }
  return figures_of_counters(trace);
}

}  // namespace gpuscope::analysis
