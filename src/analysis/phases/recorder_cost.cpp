#include "analysis/phases/recorder_cost.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/graph/replay.hpp"
#include "analysis/run.hpp"
#include "analysis/trace/builder.hpp"
#include "analysis/trace/intervals.hpp"

namespace gpuscope::analysis {
namespace {

// CUPTI's work cannot be timed from within, but it scales with the host as a launch does.
// docs/profile.md says where these two come from.
constexpr double kCuptiShareOfALaunch = 0.6;
constexpr double kLaunchesInAGraphLaunch = 2;

void estimate_cupti(const trace::Timeline& timeline, Graph& graph) {
  const auto launches_graph = [&](const HostCall& call) {
    return timeline.names[call.name] == "cuGraphLaunch";
  };
  std::vector<Ns> lengths_ns;
  for (const HostCall& call : graph.calls) {
    if (call.kind == trace::CallKind::launch && call.launched != kNone && !launches_graph(call)) {
      lengths_ns.push_back(call.length_ns() - call.recorder_ns);
    }
  }
  // A launch after a pause finds the caches cold, and that is not CUPTI's doing.
  Ns usual_ns = 4 * trace::kMicrosecond;
  if (!lengths_ns.empty()) {
    const auto middle = lengths_ns.begin() + std::ssize(lengths_ns) / 2;
    std::ranges::nth_element(lengths_ns, middle);
    usual_ns = std::min(*middle, 3 * usual_ns);
  }
  for (HostCall& call : graph.calls) {
    if (launches_graph(call)) {
      call.recorder_ns =
          std::max(call.recorder_ns,
                   call.length_ns() -
                       Ns{std::llround(kLaunchesInAGraphLaunch * static_cast<double>(usual_ns))});
    } else if (call.launched != kNone) {
      call.recorder_ns += std::llround(kCuptiShareOfALaunch * static_cast<double>(usual_ns));
    }
  }
}

// Takes one thread's old times to its new ones, evenly between its calls' starts and ends.
class Warp {
 public:
  void pin(Ns old_ns, Ns new_ns) {
    if (pins_.empty() || old_ns > pins_.back().first) {
      pins_.emplace_back(old_ns, pins_.empty() ? new_ns : std::max(new_ns, pins_.back().second));
    }
  }

  std::size_t size() const { return pins_.size(); }

  Ns operator()(Ns old_ns, const Span& burst) const {
    const auto after = std::ranges::upper_bound(pins_, old_ns, {}, &std::pair<Ns, Ns>::first);
    if (after == pins_.begin() || std::prev(after)->first < burst.start_ns) {
      return old_ns;
    }
    const auto [from_ns, to_ns] = *std::prev(after);
    const double pace =
        after == pins_.end() || after->first > burst.end_ns
            ? 1
            : trace::seconds(after->second - to_ns) / trace::seconds(after->first - from_ns);
    return to_ns + std::llround(pace * static_cast<double>(old_ns - from_ns));
  }

 private:
  std::vector<std::pair<Ns, Ns>> pins_;
};

class Mover {
 public:
  Mover(trace::Timeline& timeline, trace::Recorded& recorded)
      : timeline_(&timeline),
        recorded_(&recorded),
        warps_(timeline.threads.size()),
        shifts_ns_(recorded.bursts.size()),
        gains_ns_(recorded.bursts.size()) {}

  void move(const Graph& graph, const Replayed& replayed) {
    for (std::size_t at = 0; at < graph.calls.size(); ++at) {
      const HostCall& call = graph.calls[at];
      std::optional<Ns>& shift_ns = shifts_ns_[burst_at(call.start_ns)];
      shift_ns = shift_ns.value_or(call.start_ns - std::llround(replayed.call_starts_ns[at]));
      warps_[call.thread].pin(call.start_ns, std::llround(replayed.call_starts_ns[at]) + *shift_ns);
      warps_[call.thread].pin(call.end_ns, std::llround(replayed.call_ends_ns[at]) + *shift_ns);
    }
    busiest_ = &*std::ranges::max_element(warps_, {}, &Warp::size);
    for (std::size_t at = 0; trace::Activity& activity : timeline_->activities) {
      const std::size_t burst = burst_at(activity.start_ns);
      const Ns end_ns =
          std::llround(replayed.activity_ends_ns[at++]) + shifts_ns_[burst].value_or(0);
      const Ns gain_ns = std::clamp<Ns>(activity.end_ns - end_ns, 0, activity.start_ns);
      gains_ns_[burst] = gain_ns;
      activity.start_ns -= gain_ns;
      activity.end_ns -= gain_ns;
      if (auto& times_ns = recorded_->recorded_times_ns;
          times_ns.empty() || (activity.start_ns > times_ns.back().first + trace::kMillisecond &&
                               activity.start_ns + gain_ns > times_ns.back().second)) {
        times_ns.emplace_back(activity.start_ns, activity.start_ns + gain_ns);
      }
    }
    move_on_host(timeline_->calls);
    move_on_host(timeline_->ranges);
    // A wait does not say whose it is.
    const auto thread = static_cast<std::uint32_t>(busiest_ - warps_.data());
    for (trace::Wait& wait : timeline_->waits) {
      wait.start_ns = moved(thread, wait.start_ns);
      wait.end_ns = std::max(wait.start_ns, moved(thread, wait.end_ns));
    }
    // Nor does an allocation, and they keep their order.
    for (Ns latest_ns = INT64_MIN; trace::Allocation& allocation : timeline_->allocations) {
      allocation.at_ns = latest_ns =
          std::max(latest_ns + (allocation.bytes != 0 ? 1 : 0),
                   allocation.at_ns < 0 ? allocation.at_ns : moved(thread, allocation.at_ns));
    }
    for (Span& window : recorded_->shapes.windows) {
      window = {moved(thread, window.start_ns), moved(thread, window.end_ns)};
    }
    recorded_->shapes.windows = union_of(std::move(recorded_->shapes.windows));
    for (trace::StackSample& sample : recorded_->stack_samples) {
      sample.at_ns = moved(sample.thread, sample.at_ns);
    }
    std::ranges::stable_sort(recorded_->stack_samples, {}, &trace::StackSample::at_ns);
    trace::sort_records(*timeline_);
    recorded_->shortened_ns = std::reduce(gains_ns_.begin(), gains_ns_.end());
  }

 private:
  std::size_t burst_at(Ns time_ns) const {
    const auto later = std::ranges::upper_bound(recorded_->bursts, time_ns, {}, &Span::start_ns);
    return static_cast<std::size_t>(std::max<std::ptrdiff_t>(1, later - recorded_->bursts.begin()) -
                                    1);
  }

  Ns moved(std::uint32_t thread, Ns time_ns) const {
    const Span& burst = recorded_->bursts[burst_at(time_ns)];
    // A thread that calls seldom has too few pins to say how time passed between them.
    const Warp& warp = 8 * warps_[thread].size() >= busiest_->size() ? warps_[thread] : *busiest_;
    return time_ns > burst.end_ns ? time_ns : std::clamp<Ns>(warp(time_ns, burst), 0, time_ns);
  }

  void move_on_host(auto& records) const {
    for (auto& record : records) {
      record.start_ns = moved(record.thread, record.start_ns);
      record.end_ns = std::max(record.start_ns, moved(record.thread, record.end_ns));
    }
  }

  trace::Timeline* timeline_;
  trace::Recorded* recorded_;
  std::vector<Warp> warps_;
  const Warp* busiest_ = nullptr;
  std::vector<std::optional<Ns>> shifts_ns_;
  std::vector<Ns> gains_ns_;
};

void take_out_recorder(trace::Timeline& timeline) {
  if (!timeline.recorded || timeline.recorded->shortened_ns || timeline.recorded->bursts.empty() ||
      timeline.calls.empty()) {
    return;
  }
  Graph graph = Run(timeline, {}, {}, Operators::Wanted::no).graph;
  estimate_cupti(timeline, graph);
  // The recording has the program's waits, so whatever else the host does may overlap the GPU.
  const Replayed replayed = replay(
      timeline, graph, {.unprofiled = true, .without_recorder = true, .stalls_may_overlap = true});
  Mover(timeline, *timeline.recorded).move(graph, replayed);
}

using TimePair = std::pair<Ns, Ns>;

Ns convert_time(const trace::Timeline& timeline, Ns time_ns, Ns TimePair::* from,
                Ns TimePair::* to) {
  if (!timeline.recorded) {
    return time_ns;
  }
  const std::vector<TimePair>& pairs = timeline.recorded->recorded_times_ns;
  const auto later = std::ranges::upper_bound(pairs, time_ns, {}, from);
  return later == pairs.begin() ? time_ns : time_ns + later[-1].*to - later[-1].*from;
}

}  // namespace

Ns with_recorder_ns(const trace::Timeline& timeline, Ns time_ns) {
  return convert_time(timeline, time_ns, &TimePair::first, &TimePair::second);
}

Ns without_recorder_ns(const trace::Timeline& timeline, Ns recorded_ns) {
  return convert_time(timeline, recorded_ns, &TimePair::second, &TimePair::first);
}

trace::Trace without_recorder_cost(trace::Trace trace) {
  std::ranges::for_each(trace.timelines, take_out_recorder);
  return trace;
}

double recorder_share(const trace::Timeline& timeline) {
  if (!timeline.recorded || timeline.activities.empty()) {
    return 0;
  }
  const Ns shortened_ns = timeline.recorded->shortened_ns.value_or(0);
  const Ns traced_ns =
      length_of_all(timeline.recorded->bursts) - timeline.activities.front().start_ns;
  return trace::seconds(shortened_ns) / trace::seconds(std::max({traced_ns, shortened_ns, Ns{1}}));
}

}  // namespace gpuscope::analysis
