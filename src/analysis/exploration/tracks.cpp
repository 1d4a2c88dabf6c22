#include "analysis/exploration/tracks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <tuple>

#include "analysis/lines/host_activity.hpp"
#include "analysis/lines/operator_blame.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::exploration {
namespace {

// Of rows that are sorted by their starts. A few earlier ones may reach into the span.
auto starting_near(const auto& rows, Span span) {
  constexpr std::ptrdiff_t kEarlierRows = 64;
  const auto first = std::ranges::lower_bound(rows, span.start_ns, {}, &Span::start_ns);
  return std::ranges::subrange(first - std::min(kEarlierRows, first - rows.begin()),
                               std::ranges::lower_bound(rows, span.end_ns, {}, &Span::start_ns));
}

Span span_of(const Span& row) { return row; }

class TrackWriter {
 public:
  TrackWriter(const DeviceAnalysis& analysis, Span span, Ns shift_ns, Tables& tables,
              Device& device)
      : analysis_(&analysis),
        run_(analysis.run),
        timeline_(&analysis.timeline()),
        span_(span),
        shift_ns_(shift_ns),
        tables_(&tables),
        device_(&device) {}

  void write() {
    const HostActivity host = host_activity(*run_, span_);
    for (const StackSpan& one : host.stacks) {
      add(TrackKind::stacks, thread_name(one.thread),
          {span_of(one), 0, origin_of(*one.timeline, one.stack)});
    }
    for (const OperatorSpan& one : host.operators) {
      add(TrackKind::operators, thread_name(one.thread),
          {span_of(one), 0, origin_of(one.activity)});
    }
    add_ranges();
    add_calls();
    add_work();
    add_gaps();
  }

 private:
  std::string thread_name(std::uint32_t thread) const {
    const std::string& name = timeline_->threads[thread].name;
    return name.empty() ? fmt::format("thread {}", thread) : shortened(name, 60);
  }

  void add(TrackKind kind, const std::string& name, Event event) {
    constexpr std::size_t kMostTracks = 40;
    if (event.end_ns < span_.start_ns) {
      return;
    }
    event.start_ns += shift_ns_;
    event.end_ns += shift_ns_;
    std::vector<Track>& tracks = device_->tracks;
    const auto find = [&](const std::string& wanted) {
      return std::ranges::find_if(
          tracks, [&](const Track& one) { return one.kind == kind && one.name == wanted; });
    };
    const std::string own =
        find(name) != tracks.end() || tracks.size() < kMostTracks ? name : "others";
    const auto track = find(own);
    (track != tracks.end() ? *track : tracks.emplace_back(Track{kind, own}))
        .events.push_back(event);
  }

  Row origin_of(Index activity) {
    const Label& label = run_->operators.label(activity);
    const auto [entry, is_new] = of_operations_.try_emplace({label.operation, label.has_shapes});
    if (is_new) {
      entry->second =
          tables_->origin(run_->operators.of(activity).site,
                          tables_->op(*run_, analysis_->device, label.operation, label.has_shapes));
    }
    return entry->second;
  }

  Row origin_of(const trace::Timeline& timeline, trace::FrameId stack) {
    const auto [entry, is_new] = of_stacks_.try_emplace({&timeline, stack});
    if (is_new) {
      entry->second = tables_->origin(site_of(timeline, stack, /*has_lines=*/true), 0);
    }
    return entry->second;
  }

  Row origin_at(std::uint32_t thread, Ns time_ns) {
    const Stacks& stacks = run_->stacks;
    return origin_of(*timeline_, stacks.innermost_frame(stacks.user_stack_at(thread, time_ns)));
  }

  void add_ranges() {
    constexpr std::size_t kMostRanges = 1000;
    std::size_t count = 0;
    for (const trace::Range& range : starting_near(timeline_->ranges, span_)) {
      if ((range.kind == trace::RangeKind::annotation || range.kind == trace::RangeKind::step) &&
          count++ < kMostRanges) {
        add(TrackKind::ranges, thread_name(range.thread),
            {span_of(range), tables_->name(timeline_->names[range.name])});
      }
    }
  }

  void add_calls() {
    const std::vector<HostCall>& calls = run_->graph.calls;
    for (const HostCall& call : starting_near(calls, span_)) {
      if (call.name == 0 || call.end_ns <= span_.start_ns) {
        continue;
      }
      const bool launches = call.launched != kNone;
      const Row origin = launches ? origin_of(call.launched) : 0;
      add(TrackKind::calls, thread_name(call.thread),
          {span_of(call), tables_->name(timeline_->names[call.name]),
           origin != 0 ? origin : origin_at(call.thread, call.start_ns + call.length_ns() / 2),
           std::nullopt, launches ? static_cast<Row>(&call - calls.data()) + 1 : 0});
    }
  }

  void add_work() {
    const auto near = starting_near(timeline_->activities, span_);
    for (auto at = static_cast<Index>(near.begin() - timeline_->activities.begin());
         const trace::Activity& activity : near) {
      if (const Node& node = run_->graph.nodes[at];
          activity.device == analysis_->device && activity.end_ns > span_.start_ns) {
        add(TrackKind::stream, fmt::format("{}", activity.stream % (std::int64_t{1} << 32)),
            {span_of(activity), tables_->kernel(timeline_->names[activity.name]), origin_of(at),
             node.cause, node.call == kNone ? 0 : node.call + 1});
      }
      ++at;
    }
  }

  void add_gaps() {
    for (const Slice& slice : starting_near(analysis_->attribution.slices, span_)) {
      // The card's own gaps lie between most kernels, and are no one's fault.
      if (slice.activity != kNone || slice.cause == Cause::handover ||
          slice.end_ns <= span_.start_ns) {
        continue;
      }
      const Index work = slice.in_stall ? kNone : work_behind(*analysis_, slice);
      Row origin = work != kNone && slice.cause == Cause::launch_bound ? origin_of(work) : 0;
      if (origin == 0 && slice.call != kNone) {
        const HostCall& call = run_->graph.calls[slice.call];
        origin =
            origin_at(call.thread, moment_of(call, slice, slice.start_ns + slice.length_ns() / 2));
      }
      add(TrackKind::gaps, "", {span_of(slice), 0, origin, slice.cause});
    }
  }

  const DeviceAnalysis* analysis_;
  const Run* run_;
  const trace::Timeline* timeline_;
  Span span_;
  Ns shift_ns_;
  Tables* tables_;
  Device* device_;
  std::map<std::pair<std::uint32_t, bool>, Row> of_operations_;
  std::map<std::pair<const trace::Timeline*, trace::FrameId>, Row> of_stacks_;
};

}  // namespace

Span affordable_part(const DeviceAnalysis& analysis, Span span, Ns focus_ns,
                     std::size_t most_events) {
  // A call may bring a stack and an operator.
  const auto events_in = [&](Span part) {
    return 3 * starting_near(analysis.run->graph.calls, part).size() +
           starting_near(analysis.timeline().activities, part).size() +
           starting_near(analysis.attribution.slices, part).size() / 2;
  };
  Span part = span;
  for (Ns reach_ns = span.length_ns(); reach_ns > 0 && events_in(part) > most_events;
       reach_ns = reach_ns / 5 * 4) {
    part = overlap_of(span, {focus_ns - reach_ns, focus_ns + reach_ns});
  }
  const Ns nowhere_ns = std::clamp(focus_ns, span.start_ns, span.end_ns);
  return events_in(part) > most_events ? Span{nowhere_ns, nowhere_ns} : part;
}

Span with_launches(const DeviceAnalysis& analysis, Span span) {
  const Graph& graph = analysis.run->graph;
  const auto& activities = analysis.timeline().activities;
  const auto near = starting_near(activities, span);
  Span whole = span;
  for (auto at = static_cast<Index>(near.begin() - activities.begin());
       const trace::Activity& activity : near) {
    if (const Index call = graph.nodes[at++].call;
        call != kNone && activity.device == analysis.device && activity.end_ns > span.start_ns) {
      whole.start_ns = std::min(whole.start_ns, graph.calls[call].start_ns);
    }
  }
  return whole;
}

void add_tracks(const DeviceAnalysis& analysis, Span span, Ns shift_ns, Tables& tables,
                Device& device) {
  const std::vector<Span> shifted{{span.start_ns + shift_ns, span.end_ns + shift_ns}};
  for (const Span& part : difference_of(shifted, device.detailed)) {
    TrackWriter(analysis, {part.start_ns - shift_ns, part.end_ns - shift_ns}, shift_ns, tables,
                device)
        .write();
  }
  device.detailed.push_back(shifted.front());
  device.detailed = union_of(std::move(device.detailed));
  // An event that crosses an edge is kept whole, and so may have come twice.
  const auto key = [](const Event& one) { return std::tuple(one.start_ns, -one.end_ns, one.name); };
  for (Track& track : device.tracks) {
    std::ranges::stable_sort(track.events, {}, key);
    track.events.erase(std::ranges::unique(track.events, {}, key).begin(), track.events.end());
  }
}

}  // namespace gpuscope::analysis::exploration
