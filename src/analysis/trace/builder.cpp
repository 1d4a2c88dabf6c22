#include "analysis/trace/builder.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/trace/clock_skew.hpp"
#include "analysis/trace/early_launches.hpp"
#include "analysis/trace/launches.hpp"
#include "analysis/trace/limits.hpp"
#include "analysis/trace/lost_records.hpp"
#include "analysis/trace/markers.hpp"
#include "analysis/trace/memory.hpp"
#include "analysis/trace/memory_use.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

bool is_possible(const Span& span) {
  return span.start_ns >= -kLatestTimeNs && span.end_ns <= kLatestTimeNs &&
         span.end_ns >= span.start_ns && span.length_ns() <= kLongestRecordNs;
}

}  // namespace

void require_few_gpus(std::int64_t count) {
  if (count > kMostGpusOfATimeline) {
    throw Error(fmt::format("it has over {} GPUs; record it again", kMostGpusOfATimeline));
  }
}

std::uint32_t TimelineBuilder::process(std::int64_t number) {
  return processes_.try_emplace(number, static_cast<std::uint32_t>(processes_.size()))
      .first->second;
}

std::uint32_t TimelineBuilder::thread(std::int64_t process_number, std::int64_t thread) {
  if (last_thread_ && last_thread_->first == std::pair(process_number, thread)) {
    return last_thread_->second;
  }
  const auto [entry, is_new] = threads_.try_emplace(std::pair(process_number, thread),
                                                    static_cast<std::uint32_t>(threads_.size()));
  if (is_new) {
    timeline_.threads.push_back({fmt::format("thread {}", thread), process(process_number)});
  }
  last_thread_ = *entry;
  return entry->second;
}

Correlation TimelineBuilder::correlation(std::int64_t process_number, std::int64_t number) {
  // CUPTI counts from 1, and writes 0 where it does not know.
  return number <= 0 ? kUncorrelated
                     : process(process_number) % (1 << 20) * kCorrelationsOfAProcess +
                           number % kCorrelationsOfAProcess;
}

std::uint32_t TimelineBuilder::launch_config(const LaunchConfig& config) {
  const auto [entry, is_new] =
      launch_configs_.try_emplace(config, static_cast<std::uint32_t>(launch_configs_.size()));
  if (is_new) {
    timeline_.launch_configs.push_back(config);
  }
  return entry->second;
}

CallKind TimelineBuilder::kind_of(NameId call) {
  kinds_.resize(timeline_.names.size());
  std::optional<CallKind>& kind = kinds_[call];
  if (!kind) {
    kind = kind_of_call(timeline_.names[call]);
  }
  return *kind;
}

CallRole TimelineBuilder::role_of(NameId call) {
  roles_.resize(timeline_.names.size());
  std::optional<CallRole>& role = roles_[call];
  if (!role) {
    role = role_of_call(timeline_.names[call]);
  }
  return *role;
}

std::uint32_t TimelineBuilder::operator_details(const std::string& text,
                                                const std::function<OperatorDetails()>& parse) {
  const std::optional<std::uint32_t> row = operators_.details(timeline_, text, parse);
  note_loss(timeline_, LossReason::arguments, row ? 0 : 1);
  return row.value_or(0);
}

void TimelineBuilder::require_room() const {
  // For the graph and the replays of a diagnosis.
  constexpr std::int64_t kLaterBytesEach = 150;
  // For sorting, linking and looking up the others.
  constexpr std::int64_t kLaterBytesOfOthers = 24;
  const std::int64_t waiting = std::ssize(at_zero_);
  if ((records_ + side_records_ + waiting) % kRecordsBetweenChecks != 0) {
    return;
  }
  require_room_for(
      records_ + side_records_ + waiting,
      kLaterBytesEach * (std::ssize(timeline_.activities) + std::ssize(timeline_.calls) + waiting) +
          kLaterBytesOfOthers * (std::ssize(timeline_.ranges) + side_records_));
}

bool TimelineBuilder::accepts(const Span& span) {
  if (!is_possible(span)) {
    ++damaged_;
    return false;
  }
  extent_ = records_ == 0 ? span
                          : Span{std::min(extent_.start_ns, span.start_ns),
                                 std::max(extent_.end_ns, span.end_ns)};
  ++records_;
  require_room();
  return true;
}

// The loss of one of these leaves no gap that looks idle, so it gets no warning.
bool TimelineBuilder::accepts_beside(const Span& span) {
  if (!is_possible(span)) {
    note_loss(timeline_, LossReason::impossible_times, 1);
    return false;
  }
  ++side_records_;
  require_room();
  return true;
}

void TimelineBuilder::add(Activity activity) {
  if (activity.start_ns == 0) {
    at_zero_.push_back(activity);
    require_room();
  } else {
    keep(activity);
  }
}

// CUPTI writes 0 where it has no time. Such work counts, but with no length and among the rest.
void TimelineBuilder::place_work_at_zero(Trace& trace) {
  constexpr Ns kFarNs = 3'600'000 * kMillisecond;
  const bool has_no_time = !at_zero_.empty() && records_ > 0 && extent_.start_ns > kFarNs;
  const Ns first_ns = timeline_.activities.empty()
                          ? extent_.start_ns
                          : std::ranges::min(timeline_.activities, {}, &Span::start_ns).start_ns;
  std::vector<Activity> waiting = std::exchange(at_zero_, {});
  for (Activity& activity : waiting) {
    if (has_no_time) {
      activity.start_ns = activity.end_ns = first_ns;
      activity.correlation = kUncorrelated;
    }
    keep(activity);
  }
  if (has_no_time) {
    note_loss(timeline_, LossReason::no_time, std::ssize(waiting));
    trace.warnings.push_back(
        fmt::format("{:?} has {} without a time, which may leave a gap that looks idle",
                    timeline_.file, counted(std::ssize(waiting), "GPU record")));
  }
}

void TimelineBuilder::count_length(const Span& span) {
  total_length_ns_ += span.length_ns();
  if (total_length_ns_ > kLongestTimelineNs) {
    throw Error("its calls and GPU work last over ten years together; record it again");
  }
}

// A record with a time of 0, or from another clock, lies decades from the rest.
void TimelineBuilder::leave_out_strays() {
  if (extent_.length_ns() <= kLongestTimelineNs) {
    return;
  }
  const auto each_table = [&](const auto& visit) {
    visit(timeline_.activities);
    visit(timeline_.calls);
    visit(timeline_.ranges);
  };
  std::vector<Ns> starts_ns;
  each_table([&](const auto& table) {
    std::ranges::transform(table, std::back_inserter(starts_ns), &Span::start_ns);
  });
  std::ranges::sort(starts_ns);
  const Ns middle_ns = starts_ns.empty() ? extent_.start_ns : starts_ns[starts_ns.size() / 2];
  const auto is_stray = [&](const Span& span) {
    return std::max(middle_ns - span.start_ns, span.end_ns - middle_ns) > kLongestTimelineNs / 2;
  };
  std::erase_if(polls_, is_stray);
  each_table(
      [&](auto& table) { damaged_ += static_cast<std::int64_t>(std::erase_if(table, is_stray)); });
  extent_ = {middle_ns, middle_ns};
  measure_extent();
}

void TimelineBuilder::measure_extent() {
  std::optional<Span> all;
  const auto reach_over = [&](const auto& table) {
    for (const Span& span : table) {
      all = all ? Span{std::min(all->start_ns, span.start_ns), std::max(all->end_ns, span.end_ns)}
                : span;
    }
  };
  reach_over(timeline_.activities);
  reach_over(timeline_.calls);
  reach_over(timeline_.ranges);
  reach_over(polls_);
  extent_ = all.value_or(extent_);
}

void TimelineBuilder::keep(Activity activity) {
  if (accepts(activity)) {
    count_length(activity);
    activity.bytes = std::clamp<std::int64_t>(activity.bytes, 0, std::int64_t{1} << 44);
    timeline_.devices.try_emplace(activity.device);
    timeline_.activities.push_back(activity);
  }
}

void TimelineBuilder::add(Call call) {
  // Queries and setters outnumber the launches, and are part of what a launch costs.
  constexpr Ns kWorthKeepingNs = 100 * kMicrosecond;
  if (!accepts(call)) {
    return;
  }
  const CallRole role = call.kind == CallKind::other ? role_of(call.name) : CallRole::none;
  if (role == CallRole::poll) {
    polls_.push_back({{call.start_ns, call.end_ns}, call.name, call.thread});
  } else if (role == CallRole::stream_wait && call.correlation != kUncorrelated) {
    stream_wait_calls_.push_back({{call.start_ns, call.end_ns}, call.correlation});
  }
  if (call.kind != CallKind::other || call.length_ns() >= kWorthKeepingNs ||
      role == CallRole::begins_capture || role == CallRole::ends_capture) {
    count_length(call);
    timeline_.calls.push_back(call);
  }
}

void TimelineBuilder::add(Range range) {
  if (accepts(range)) {
    timeline_.ranges.push_back(range);
  }
}

void TimelineBuilder::add(Range range, const Operator& op, std::uint32_t external_id) {
  if (accepts(range)) {
    range.row = operators_.add(timeline_, op, external_id);
    timeline_.ranges.push_back(range);
  }
}

void TimelineBuilder::add(const AutogradFlowEnd& end) {
  if (accepts_beside({end.at_ns, end.at_ns})) {
    operators_.add(end);
  }
}

void TimelineBuilder::add(const Wait& wait) {
  if (accepts_beside(wait)) {
    timeline_.waits.push_back(wait);
  }
}

void TimelineBuilder::add(const Allocation& allocation) {
  if (accepts_beside({allocation.at_ns, allocation.at_ns})) {
    timeline_.allocations.push_back(allocation);
  }
}

void TimelineBuilder::add(const PageFault& fault) {
  if (accepts_beside(fault)) {
    timeline_.page_faults.push_back(fault);
  }
}

// PyTorch writes CUPTI's records of waits only when asked to, and their calls always.
void TimelineBuilder::add_unrecorded_waits() {
  if (std::ranges::count(timeline_.waits, WaitKind::stream_for_event, &Wait::kind) == 0) {
    std::ranges::copy(stream_wait_calls_, std::back_inserter(timeline_.waits));
  }
  stream_wait_calls_ = {};
}

void TimelineBuilder::finish(Trace& trace) && {
  place_work_at_zero(trace);
  leave_out_strays();
  add_unrecorded_waits();
  require_few_gpus(std::ssize(timeline_.devices));
  sort_records(timeline_);
  trim_early_launches(timeline_);
  Launches launches = match_launches(timeline_);
  if (launches.are_ambiguous) {
    trace.warnings.push_back(fmt::format(
        "{:?} uses its correlation ids more than once, as when ranks with the same process id are "
        "merged, so kernels may be tied to the wrong launches; analyze the ranks' own files",
        timeline_.file));
  } else if (correct_clock_skew(timeline_, launches, trace.warnings)) {
    measure_extent();
    sort_records(timeline_);
    launches = match_launches(timeline_);
  }
  timeline_.origin_ns = extent_.start_ns;
  timeline_.end_ns = extent_.length_ns();
  place_side_tables(timeline_, extent_.start_ns);
  find_peak_memory(timeline_);
  count_from(extent_.start_ns, timeline_.activities);
  count_from(extent_.start_ns, timeline_.calls);
  count_from(extent_.start_ns, timeline_.ranges);
  count_from(extent_.start_ns, polls_);
  if (!launches.are_ambiguous) {
    timeline_.gaps = find_gaps(timeline_, launches, trace.warnings);
  }
  find_polling_waits(std::move(polls_), timeline_);
  frames_.link_ranges(timeline_);
  std::move(operators_).link(timeline_, extent_.start_ns);
  mark_steps(timeline_);
  warn_of_managed_memory(timeline_, has_managed_memory_, trace);
  note_loss(timeline_, LossReason::impossible_times, damaged_);
  if (timeline_.cut_short) {
    note_loss(timeline_, LossReason::cut_short, std::nullopt);
    trace.warnings.push_back(fmt::format(
        "{:?} is cut short: only {} could be read, and what is lost may look like idle time",
        timeline_.file, counted(records_, "record")));
  }
  if (damaged_ > 0) {
    trace.warnings.push_back(
        fmt::format("{:?}: left out {} with missing or impossible times, whose time may look idle",
                    timeline_.file, counted(damaged_, "record")));
  }
  trace.timelines.push_back(std::move(timeline_));
}

}  // namespace gpuscope::trace
