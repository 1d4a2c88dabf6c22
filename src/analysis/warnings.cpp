#include "analysis/warnings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/phases/bursts.hpp"
#include "analysis/trace/intervals.hpp"
#include "analysis/trace/vendor.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {

using trace::Timeline;

std::vector<std::string> warnings_of(const DeviceAnalysis& analysis) {
  std::vector<std::string> warnings;
  if (std::ranges::any_of(analysis.timeline().ranges, [&](const trace::Range& range) {
        return range.length_ns() > trace::kMillisecond &&
               analysis.timeline().names[range.name] == trace::kNotTraced;
      })) {
    warnings.emplace_back(
        "this is an export of a recording in bursts, and the time between them looks idle here; "
        "analyze the recording itself");
  }
  const std::vector<Index> steady = analysis.steady_activities();
  const auto unlaunched = std::ranges::count_if(steady, [&](Index at) {
    return analysis.run->graph.nodes[at].call == kNone &&
           !analysis.timeline().activities[at].migration;
  });
  if (10 * unlaunched > std::ssize(steady)) {
    warnings.push_back(
        fmt::format("{} of {} GPU records have no launch record, so the gaps before them are "
                    "judged by their length alone",
                    unlaunched, steady.size()));
  }
  if (analysis.steady.chosen_by == "whole capture" && steady.size() > 1) {
    warnings.emplace_back(
        "no repeating step was found, so the run is diagnosed as a whole; choose a part of it "
        "with --from and --to");
  } else if (analysis.steady.step && analysis.steady.step->count == 1) {
    warnings.emplace_back(
        "the capture has a single step, which may not be typical; record five or more");
  }
  if (std::ranges::any_of(analysis.steady.steps, [&](const Span& step) {
        return !overlapping(shape_windows(analysis.timeline()), step).empty();
      })) {
    warnings.emplace_back(
        "the run has so few steps that those which gave the shapes are timed too, and they ran "
        "slower on the host; run it for longer, or with --no-shapes");
  }
  if (analysis.steady.left_out_ns > analysis.steady_ns) {
    warnings.push_back(
        fmt::format("{} of slow steps at the start or the end count as warm-up or tear-down; "
                    "--from 0 includes them",
                    format_duration(trace::seconds(analysis.steady.left_out_ns))));
  }
  Ns untyped_ns = 0;
  for (const Slice& slice : analysis.attribution.slices) {
    if (slice.cause == Cause::work && slice.activity != kNone) {
      const KernelKind& kind =
          analysis.run->kernels.kind_of(analysis.timeline().activities[slice.activity]);
      untyped_ns += kind.family == Family::matrix && kind.precision == Precision::unknown
                        ? slice.length_ns()
                        : 0;
    }
  }
  if (analysis.share_of(untyped_ns) > 0.3) {
    warnings.emplace_back(
        "the heaviest matmuls do not show their type in their names, so slow math in them would "
        "go unseen");
  }
  return warnings;
}

// PyTorch writes the host's operators first, so a cut costs the GPU's records of the later steps.
double coverage_of(const Timeline& timeline) {
  if (timeline.recorded && timeline.end_ns > 0) {
    return trace::seconds(length_of_all(timeline.recorded->bursts)) /
           trace::seconds(timeline.end_ns);
  }
  if (!timeline.cut_short) {
    return 1;
  }
  return timeline.activities.empty() ? 0
                                     : static_cast<double>(timeline.activities.back().end_ns) /
                                           static_cast<double>(std::max<Ns>(1, timeline.end_ns));
}

std::optional<Limitation> why_untraced(const Timeline& timeline) {
  if (timeline.is_memory_snapshot) {
    return Limitation{"A memory snapshot shows what held the memory, and not where the time went",
                      "For the times, run the program under `gpuscope profile`, or record a few "
                      "steps with torch.profiler"};
  }
  const bool launches = std::ranges::any_of(
      timeline.calls, [](const trace::Call& call) { return call.kind == trace::CallKind::launch; });
  const bool has_kernels = std::ranges::any_of(timeline.activities, &trace::Activity::computes);
  if (has_kernels || !(timeline.cut_short || launches ||
                       (timeline.activities.empty() && timeline.hints_at_untraced_gpu))) {
    return std::nullopt;
  }
  if (timeline.cut_short && timeline.recorded) {
    return Limitation{"The recording breaks off before any work on the GPU",
                      "Let the program run for longer, or copy the file again"};
  }
  if (timeline.cut_short) {
    return Limitation{"The file is cut short before its kernels", "Export or copy it again"};
  }
  if (timeline.recorded && timeline.recorded->was_attached && !timeline.recorded->bursts.empty() &&
      !launches) {
    return Limitation{"The program gave the GPU no new work while it was recorded",
                      "If it may be between two phases, attach again, or for a longer --duration"};
  }
  if (timeline.recorded) {
    return Limitation{"The GPU's work could not be recorded",
                      "Fix what the warnings name, and run it again"};
  }
  const std::string_view other =
      trace::is_of_amd(timeline) ? "the framework's ROCm build" : "`nsys profile -t cuda,nvtx`";
  const std::string_view how = timeline.profiler == trace::Profiler::pytorch
                                   ? "activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]"
                                   : other;
  return Limitation{
      launches ? "The program launched kernels, but they were not traced"
               : "The capture shows no GPU tracing, so it cannot tell whether the GPU was idle",
      fmt::format(
          "Record again with {}, no other profiler running, and a profiler as new as the driver",
          how)};
}

}  // namespace gpuscope::analysis
