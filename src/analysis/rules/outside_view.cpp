#include "analysis/rules/outside_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/hangs/thread_wait.hpp"
#include "analysis/lines/recorded_lines.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

ThreadWait wait_at(const trace::Timeline& timeline, trace::FrameId stack) {
  constexpr std::size_t kMostFrames = 400;
  std::vector<std::string> frames;
  for (; stack != 0 && frames.size() < kMostFrames; stack = timeline.frames[stack].caller) {
    frames.push_back(timeline.names[timeline.frames[stack].name]);
  }
  return wait_of(frames, recording::LineCall::other, recording::RunState::unknown);
}

}  // namespace

std::optional<Finding> host_stall_from_outside(const Evidence& evidence) {
  // A sensor's utilization is too coarse for less.
  constexpr double kLeastStall = 0.2;
  if (evidence.run != nullptr || evidence.log == nullptr || evidence.trace == nullptr ||
      evidence.trace->timelines.empty()) {
    return std::nullopt;
  }
  const trace::Timeline& timeline = evidence.trace->timelines.front();
  const std::optional<trace::Recorded>& recorded = timeline.recorded;
  if (!recorded || !recorded->was_attached || !timeline.activities.empty()) {
    return std::nullopt;
  }
  const std::uint32_t main_thread = RecordedLines(timeline, *recorded).main_thread();
  std::map<trace::FrameId, double> by_stack;
  double samples = 0;
  for (const trace::StackSample& sample : recorded->stack_samples) {
    if (sample.thread == main_thread) {
      ++by_stack[sample.stack];
      ++samples;
    }
  }
  std::map<Where, double> by_line;
  for (const auto& [stack, count] : by_stack) {
    if (const ThreadWait wait = wait_at(timeline, stack);
        wait.where && !wait.serves &&
        !is_one_of(wait.awaited, {Awaited::gpu, Awaited::backward, Awaited::collective,
                                  Awaited::clients, Awaited::input, Awaited::debugger})) {
      by_line[*wait.where] += count / samples;
    }
  }
  const auto busiest =
      std::ranges::max_element(by_line, {}, [](const auto& one) { return one.second; });
  const std::optional<double> utilization = evidence.log->mean(&trace::Sample::utilization);
  if (!utilization || busiest == by_line.end() ||
      std::min(1 - *utilization, busiest->second) < kLeastStall) {
    return std::nullopt;
  }
  Finding finding = new_finding(Cause::host_stall, std::min(1 - *utilization, busiest->second));
  finding.where = busiest->first;
  finding.evidence = fmt::format(
      "The card's sensor shows it idle for {} of the time, and the main thread spends {} on this "
      "line",
      format_percent(1 - *utilization), format_percent(busiest->second));
  finding.fix =
      "Take that line's work out of the loop, or overlap it with the GPU's, as a loader's workers "
      "do";
  finding.caveat = recorded->bursts.empty()
                       ? "With no recorder, a line that launches many small kernels looks the "
                         "same, and no gain can be predicted"
                       : "No step was seen, so this may be a pause between two phases";
  return finding;
}

}  // namespace gpuscope::analysis
