#include "analysis/importers/recording/recorded_process.hpp"

#include <algorithm>
#include <csignal>

#include "analysis/importers/cupti.hpp"
#include "analysis/importers/nvtx.hpp"
#include "analysis/importers/recording/recorded_allocations.hpp"
#include "analysis/importers/recording/suspensions.hpp"
#include "analysis/trace/limits.hpp"
#include "base/text.hpp"
#include "profiler/stacks/own/depth.hpp"

namespace gpuscope::trace {
namespace {

constexpr Ns kStillOpen = kLatestTimeNs;

Ns time_in(const recording::Record& record) {
  return std::clamp<Ns>(record[0], 1, kLongestRecordNs);
}

Span span_in(const recording::Record& record, std::size_t length_at) {
  if (record[0] != time_in(record) || record[length_at] > kLongestRecordNs) {
    return kNoTime;
  }
  return {record[0], record[0] + std::max<Ns>(-1, record[length_at])};
}

}  // namespace

NameId RecordedProcess::name_of(std::int64_t id, RecordedIds& ids) {
  const auto [entry, is_new] = own_names_.try_emplace(ids.names[id]);
  if (is_new) {
    entry->second = builder_.name(stacks_->names[entry->first]);
  }
  return entry->second;
}

Correlation RecordedProcess::correlation_of(std::int64_t number) {
  constexpr std::int64_t kPerImage = std::int64_t{1} << 38;
  return builder_.correlation(id_, number % kPerImage + images_ % 4 * kPerImage);
}

std::int64_t RecordedProcess::attachment_of(const recording::Record& record) const {
  constexpr std::int64_t kPerImage = std::int64_t{1} << recording::kCorrelationBits;
  return record[1] / kPerImage + images_ * kPerImage;
}

bool RecordedProcess::died_young(Ns end_ns) const {
  return loaded_ns_ && !stopped_ns_ && end_ns - *loaded_ns_ < 2000 * kMillisecond;
}

bool RecordedProcess::may_have_been_terminated() const {
  return runs_its_parents_program_ && !has_rank_ &&
         (handled_sigterm_ || exit_status_ == 128 + SIGTERM);
}

void RecordedProcess::read(const recording::Record& record, RecordedIds& ids) {
  std::vector<Span>& bursts = recorded_.bursts;
  const bool is_tracing = !bursts.empty() && bursts.back().end_ns == kStillOpen;
  switch (record.kind) {
    case recording::Kind::process:
      ++images_;
      shapes_.begin_image(time_in(record));
      stopped_ns_.reset();
      loaded_ns_ = loaded_ns_.value_or(time_in(record));
      builder_.timeline().rank = record[1] > 0 ? std::optional(small(record[1] - 1)) : std::nullopt;
      has_rank_ = record[1] > 0;
      parent_ = static_cast<int>(record[2]);
      runs_its_parents_program_ = record[3] != 0;
      break;
    case recording::Kind::exit:
      exit_status_ = small(record[0]);
      handled_sigterm_ = record[1] != 0;
      break;
    case recording::Kind::begin:
      waits_.forget_events();
      if (!is_tracing) {
        bursts.push_back({time_in(record), kStillOpen});
      }
      break;
    case recording::Kind::end:
      if (is_tracing) {
        bursts.back().end_ns = time_in(record);
      }
      break;
    case recording::Kind::marked:
      marked_ns_ = time_in(record);
      break;
    case recording::Kind::stop:
      read_stop(record);
      break;
    case recording::Kind::device:
      read_device(record);
      break;
    case recording::Kind::call:
      read_call(record, ids);
      break;
    case recording::Kind::event_record:
      waits_.add_event_record(record, time_in(record), correlation_of(record[1]));
      break;
    case recording::Kind::wait:
      waits_.add_wait(record, span_in(record, 3), correlation_of(record[1]), builder_);
      break;
    case recording::Kind::kernel:
    case recording::Kind::copy:
    case recording::Kind::fill:
      read_work(record, ids);
      break;
    case recording::Kind::range:
      add_nvtx_range(builder_, span_in(record, 2), builder_.thread(id_, record[1]),
                     stacks_->names[ids.names[record[3]]]);
      break;
    case recording::Kind::overhead:
      builder_.add(Range{span_in(record, 2), name_of(record[3], ids), 0,
                         builder_.thread(id_, record[1]), RangeKind::overhead});
      break;
    case recording::Kind::sample:
      read_sample(record, ids);
      break;
    case recording::Kind::locked:
    case recording::Kind::running: {
      auto& ticks = record.kind == recording::Kind::locked ? locked_ticks_ : running_ticks_;
      for (std::size_t at = 1; at < record.numbers.size() && !ticks_ns_.empty(); ++at) {
        ticks[record[at]].push_back(ticks_ns_.size() - 1);
      }
      break;
    }
    case recording::Kind::caveat:
      if (constexpr std::size_t kMostCaveats = 20; caveats_.size() < kMostCaveats) {
        caveats_.insert(shortened(record.text, 500));
      }
      break;
    case recording::Kind::managed:
      builder_.note_managed_memory();
      break;
    case recording::Kind::exception:
      read_exception(record);
      break;
    case recording::Kind::allocation:
    case recording::Kind::release:
    case recording::Kind::memory_totals:
    case recording::Kind::failed_allocation:
      builder_.add(allocation_in(record, time_in(record), ids.stacks[record[6]]));
      break;
    case recording::Kind::out_of_memory:
      memory_error_ = {bytes_in(record, 0), bytes_in(record, 1)};
      break;
    default:
      read_shapes(record, ids);
  }
}

void RecordedProcess::read_shapes(const recording::Record& record, RecordedIds& ids) {
  switch (record.kind) {
    case recording::Kind::shapes_begin:
      shapes_.begin(time_in(record));
      break;
    case recording::Kind::shapes_end:
      shapes_.end(time_in(record));
      break;
    case recording::Kind::shapes_pause:
      shapes_.add_pause({time_in(record), std::clamp<Ns>(record[1], 0, kLongestRecordNs)});
      break;
    case recording::Kind::operators:
      shapes_.add_operators(record.text);
      break;
    case recording::Kind::no_shapes:
      shapes_.note_refusal(record.text);
      break;
    case recording::Kind::matmul:
      shapes_.add_matmul(time_in(record), record[1], stacks_->names[ids.names[record[2]]]);
      break;
    case recording::Kind::view:
      shapes_.add_view(time_in(record), record[1], ids.stacks[record[2]]);
      break;
    case recording::Kind::capture:
      shapes_.begin_capture();
      break;
    case recording::Kind::captured:
      shapes_.add_captured({correlation_of(record[0]), record[1], record[2]});
      break;
    case recording::Kind::setting:
      shapes_.add_setting(record.text);
      break;
    default:
      break;
  }
}

void RecordedProcess::read_exception(const recording::Record& record) {
  std::vector<std::string> words = record.words();
  if (words.empty()) {
    return;
  }
  for (std::string& word : words) {
    word = shortened(word, kLongestRecordedNameBytes);
  }
  exception_ = std::move(words);
}

void RecordedProcess::add_exception() {
  if (exception_.empty()) {
    return;
  }
  std::vector<std::string_view> frames(exception_.begin() + 1, exception_.end());
  stacks::keep_both_ends(frames);
  FrameId stack = 0;
  for (std::size_t at = frames.size(); at-- > 0;) {
    stack = builder_.frame(frames[at], stack);
  }
  recorded_.exception = {exception_.front(), stack, memory_error_};
}

void RecordedProcess::read_stop(const recording::Record& record) {
  stopped_ns_ = time_in(record);
  has_failed_ = has_failed_ || record[1] != 0;
  builder_.cover({time_in(record), time_in(record)});
}

void RecordedProcess::read_device(const recording::Record& record) {
  std::vector<std::string> words = record.words();
  words.resize(2);
  builder_.timeline().devices[small(record[0])] = {
      .name = words[0],
      .multiprocessors = small(record[1]),
      .capability = small(record[2]),
      .threads_per_multiprocessor = small(record[3]),
      .shared_bytes_per_multiprocessor = small(record[4]),
      .memory_bytes = std::max<std::int64_t>(0, record[5]),
      .uuid = words[1]};
}

void RecordedProcess::read_call(const recording::Record& record, RecordedIds& ids) {
  const auto [entry, is_new] = call_names_.try_emplace(name_of(record[4], ids));
  if (is_new) {
    const std::string name = builder_.timeline().names[entry->first];
    entry->second = builder_.name(name_of_call(name));
  }
  const Call call{span_in(record, 3),
                  correlation_of(record[1]),
                  entry->second,
                  builder_.thread(id_, record[2]),
                  builder_.kind_of(entry->second),
                  ids.stacks[record[5]],
                  static_cast<std::int32_t>(std::clamp<std::int64_t>(record[6], 0, INT32_MAX))};
  const Timeline& timeline = builder_.timeline();
  const std::size_t index = timeline.calls.size();
  builder_.add(call);
  if (timeline.calls.size() > index && timeline.names[call.name] == "cuGraphLaunch") {
    graph_launches_.add_launch(attachment_of(record), index);
  }
  ++calls_[record[2]];
  shapes_.add_call(call, record[2], timeline.names[call.name]);
  if (record[7] != 0) {
    recorded_.upload_contents[call.correlation] = static_cast<std::uint32_t>(record[7]);
  }
}

void RecordedProcess::read_work(const recording::Record& record, RecordedIds& ids) {
  Activity activity{span_in(record, 2), correlation_of(record[1])};
  activity.stream = record[3];
  std::size_t device_at = 5;
  if (record.kind == recording::Kind::kernel) {
    activity.name = name_of(record[4], ids);
    activity.config = builder_.launch_config(ids.launch_configs[record[5]]);
    device_at = 6;
  } else if (record.kind == recording::Kind::copy) {
    activity.bytes = record[4];
    activity.work = direction_of_copy(record[5]);
    activity.pageable = activity.crosses_the_link() && record[6] != 0;
    activity.name = builder_.name(copy_name(activity.work, activity.pageable, false));
    device_at = 7;
  } else {
    activity.bytes = record[4];
    activity.work = Work::memset;
    activity.name = builder_.name("Memset");
  }
  activity.device = small(record[device_at]);
  const std::size_t index = builder_.timeline().activities.size();
  builder_.add(activity);
  if (const std::int64_t node = record[device_at + 1];
      node != 0 && builder_.timeline().activities.size() > index) {
    graph_launches_.add_work(attachment_of(record), index, static_cast<std::uint64_t>(node));
  }
  ++work_;
}

void RecordedProcess::read_sample(const recording::Record& record, RecordedIds& ids) {
  for (std::size_t at = 2; at < record.numbers.size(); at += 2) {
    changes_[record[at]].push_back({ticks_ns_.size(), ids.stacks[record[at + 1]]});
  }
  ticks_ns_.push_back(std::max(time_in(record), ticks_ns_.empty() ? 0 : ticks_ns_.back()));
}

std::size_t RecordedProcess::activeness() const {
  // A launcher waits in one place for as long as its child runs.
  std::size_t changes = 0;
  for (const auto& [thread, list] : changes_) {
    changes += list.size();
  }
  return changes + (has_failed_ ? SIZE_MAX / 2 : 0) + (exception_.empty() ? 0 : SIZE_MAX / 4) +
         (marked_ns_ ? SIZE_MAX / 8 : 0);
}

// The watcher samples while a recorder is loaded, and until the last has written all. Neither is
// idle time.
Span RecordedProcess::watched_within(Span window, const Recorded& run) const {
  Span watched{marked_ns_.value_or(window.start_ns), kStillOpen};
  if (run.was_attached && has_work() && !recorded_.bursts.empty()) {
    watched.start_ns = recorded_.bursts.front().start_ns;
  }
  if (((run.began_late && has_work()) || marked_ns_) && stopped_ns_ && !has_failed_) {
    watched.end_ns = *stopped_ns_;
  }
  return watched;
}

// A program may have hundreds of idle threads, so only those that call or move the most are kept.
void RecordedProcess::add_stack_samples(Span watched) {
  constexpr std::size_t kMostThreads = 8;
  const auto signs_of_life = [&](std::int64_t thread) {
    return changes_.at(thread).size() + running_ticks_[thread].size();
  };
  std::vector<std::int64_t> threads;
  for (const auto& [thread, list] : changes_) {
    if (thread == id_ || calls_.contains(thread) || signs_of_life(thread) > 10) {
      threads.push_back(thread);
    }
  }
  std::ranges::sort(threads, std::greater{}, [&](std::int64_t thread) {
    return std::tuple(thread == id_, calls_[thread], signs_of_life(thread));
  });
  threads.resize(std::min(threads.size(), kMostThreads));
  for (const std::int64_t thread : threads) {
    const std::uint32_t index = builder_.thread(id_, thread);
    const std::vector<Change>& changes = changes_[thread];
    const std::vector<std::size_t>& locked = locked_ticks_[thread];
    const std::vector<std::size_t>& running = running_ticks_[thread];
    for (std::size_t at = 0; at < changes.size(); ++at) {
      const std::size_t end = at + 1 < changes.size() ? changes[at + 1].tick : ticks_ns_.size();
      for (std::size_t tick = changes[at].tick; tick < end && changes[at].stack != 0; ++tick) {
        if (ticks_ns_[tick] >= watched.start_ns && ticks_ns_[tick] <= watched.end_ns) {
          recorded_.stack_samples.push_back({ticks_ns_[tick], index, changes[at].stack,
                                             std::ranges::binary_search(locked, tick),
                                             std::ranges::binary_search(running, tick)});
        }
      }
    }
  }
  std::ranges::stable_sort(recorded_.stack_samples, {}, &StackSample::at_ns);
  if (ticks_ns_.size() > 1) {
    const auto within = [&](Ns time_ns) {
      return std::max(watched.start_ns, std::min(time_ns, watched.end_ns));
    };
    builder_.cover({within(ticks_ns_.front()), within(ticks_ns_.back())});
    // No samples are taken while the job is suspended.
    constexpr Ns kLongestPeriodNs = 500 * kMillisecond;
    Ns sampled_ns = 0;
    for (std::size_t at = 1; at < ticks_ns_.size(); ++at) {
      sampled_ns += std::min(ticks_ns_[at] - ticks_ns_[at - 1], kLongestPeriodNs);
    }
    recorded_.sample_period_ns = sampled_ns / (std::ssize(ticks_ns_) - 1);
  }
}

void RecordedProcess::place_bursts(const Timeline& timeline, Recorded& recorded) const {
  std::vector<Span> placed;
  auto work = timeline.activities.begin();
  const auto own_time = [&](Ns time_ns) {
    return std::clamp(time_ns - timeline.origin_ns, placed.empty() ? 0 : placed.back().end_ns,
                      timeline.end_ns);
  };
  for (std::size_t at = 0; at < recorded.bursts.size(); ++at) {
    const Span& burst = recorded.bursts[at];
    const bool is_last = at + 1 == recorded.bursts.size();
    // Before CUDA started there was nothing to miss, and a mark waits for its burst.
    const bool is_from_start = at == 0 && (marked_ns_ || loaded_ns_ >= timeline.origin_ns);
    Span span{is_from_start ? 0 : own_time(burst.start_ns), 0};
    span.end_ns = has_failed_ && burst.end_ns == kStillOpen
                      ? span.start_ns
                      : std::max(span.start_ns, own_time(burst.end_ns));
    // What was launched in a burst may run after it.
    const Ns next_ns = is_last ? kStillOpen : own_time(recorded.bursts[at + 1].start_ns);
    const auto first_work = work;
    for (; work != timeline.activities.end() && work->start_ns < next_ns; ++work) {
      span.end_ns = std::max(span.end_ns, std::min(work->end_ns, next_ns));
    }
    // A burst ends early only by its launches, so one with no work has failed.
    if (at == 0 || work != first_work || burst.end_ns == kStillOpen) {
      placed.push_back(span);
    }
  }
  // One that never started CUDA has missed nothing. A running job had, so it got no recorder.
  if (placed.empty() && !has_failed_ && !recorded.was_attached) {
    placed.push_back({0, timeline.end_ns});
  }
  recorded.bursts = std::move(placed);
}

void RecordedProcess::finish(const std::string& file, Recorded run, Span window, Trace& trace) && {
  const Span watched = watched_within(window, run);
  add_stack_samples(watched);
  builder_.cover(
      {watched.start_ns, has_work() ? watched.start_ns : std::min(window.end_ns, watched.end_ns)});
  Timeline& unfinished = builder_.timeline();
  unfinished.file = file;
  unfinished.profiler = Profiler::gpuscope;
  note_loss(unfinished, LossReason::dropped, dropped_);
  unfinished.hints_at_untraced_gpu = has_failed_;
  for (const Span& pause : shapes_.pauses()) {
    for (const auto& [thread, count] : calls_) {
      builder_.add(Range{pause, builder_.name("gpuscope reads operators"), 0,
                         builder_.thread(id_, thread), RangeKind::overhead});
    }
  }
  stacks_->move_into(builder_, recorded_);
  add_exception();
  graph_launches_.match(builder_);
  std::move(builder_).finish(trace);
  for (const std::string& caveat : caveats_) {
    warn_once(trace, caveat);
  }

  Timeline& timeline = trace.timelines.back();
  RecordedWaits::find_devices(timeline);
  recorded_.command = std::move(run.command);
  recorded_.host = std::move(run.host);
  recorded_.ending = run.ending;
  recorded_.began_late = run.began_late;
  recorded_.was_attached = run.was_attached;
  recorded_.lacks_its_end = run.ending.is_known && !stopped_ns_;
  recorded_.process = id_;
  recorded_.card_users = std::move(run.card_users);
  for (StackSample& sample : recorded_.stack_samples) {
    sample.at_ns -= timeline.origin_ns;
  }
  recorded_.shapes = std::move(shapes_).finish(*stacks_, timeline, trace);
  place_bursts(timeline, recorded_);
  leave_out_suspensions(ticks_ns_, trace, timeline, recorded_);
  timeline.recorded = std::move(recorded_);
}

}  // namespace gpuscope::trace
