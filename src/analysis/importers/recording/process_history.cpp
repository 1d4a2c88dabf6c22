#include "analysis/importers/recording/process_history.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "analysis/trace/builder.hpp"
#include "analysis/trace/call_kinds.hpp"
#include "analysis/trace/limits.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {

Ns recorded_time(std::int64_t number) { return std::clamp<Ns>(number, 0, kLongestRecordNs); }

ProcessHistory::ProcessHistory(int id, Ns second_ns)
    : state_{.id = id, .second_ns = second_ns}, threads_{{id, {}}} {}

ProcessHistory::Thread& ProcessHistory::thread(std::int64_t id) {
  // A server may start a thread for each request.
  if (constexpr std::size_t kMostThreads = 512;
      threads_.size() >= kMostThreads && !threads_.contains(id)) {
    threads_.erase(std::ranges::min_element(threads_, {}, [&](const auto& entry) {
      const Thread& one = entry.second;
      return std::tuple(entry.first == state_.id, one.was_sampled && !one.history.has_ended(),
                        one.launched_ns);
    }));
  }
  return threads_[id];
}

void ProcessHistory::read_from_recorder(const recording::Record& record) {
  using recording::Kind;
  GpuProgress& gpu = state_.gpu;
  switch (record.kind) {
    case Kind::process:
      has_started_cuda_ = true;
      exited_ns_.reset();
      last_launch_ = last_finished_ = 0;
      state_.rank = record[1] > 0 ? std::optional(small(record[1] - 1)) : std::nullopt;
      state_.is_worker = record[3] != 0;
      break;
    case Kind::begin:
      gpu.traced_since_ns = recorded_time(record[0]);
      launches_since_wait_ = 0;
      break;
    case Kind::stop:
      exited_ns_ = record[1] == 0 ? std::optional(recorded_time(record[0])) : std::nullopt;
      gpu.traced_since_ns = record[1] == 0 ? gpu.traced_since_ns : std::nullopt;
      break;
    case Kind::end:
      gpu.traced_since_ns.reset();
      break;
    case Kind::captured:
      launches_since_wait_ = 0;
      break;
    case Kind::caveat:
      gpu.delivers_late = true;
      break;
    case Kind::device:
      if (const auto words = record.words();
          words.size() > 1 && std::ssize(cards_) < kMostGpusOfATimeline) {
        cards_.insert(words[1]);
      }
      break;
    case Kind::name:
      read_name(record);
      break;
    case Kind::call:
      read_call(record);
      break;
    case Kind::kernel:
    case Kind::copy:
    case Kind::fill:
      read_work(record);
      break;
    default:
      break;
  }
}

void ProcessHistory::join(const recording::Record& record) {
  has_started_cuda_ = state_.uses_gpu = state_.was_running_before = true;
  state_.rank = record[2] > 0 ? std::optional(small(record[2] - 1)) : state_.rank;
}

void ProcessHistory::add_context(std::string_view uuid) {
  if (std::ssize(held_cards_) < kMostGpusOfATimeline) {
    held_cards_.emplace(uuid);
  }
}

void ProcessHistory::read_name(const recording::Record& record) {
  if (record.lane == recording::Lane::gpu) {
    state_.gpu.uses_nccl = state_.gpu.uses_nccl || record.text.starts_with("nccl");
  } else if (record.lane == recording::Lane::calls && record.text.starts_with("cu")) {
    // The driver skips some fills, which would then seem never to end.
    call_kinds_[record[0]] =
        contains_any(record.text, {"Memset"}) ? CallKind::copy : kind_of_call(record.text);
    forget_oldest_ids(call_kinds_);
  }
}

void ProcessHistory::note_progress(Span span) {
  GpuProgress& gpu = state_.gpu;
  const Ns pause_ns = span.start_ns - gpu.seen_ns;
  if (gpu.seen_ns > std::max(gpu.traced_since_ns.value_or(INT64_MAX), state_.resumed_ns) &&
      4 * pause_ns > state_.second_ns) {
    gpu.pauses.add(pause_ns);
    for (auto& [id, one] : threads_) {
      one.history.note_pause(pause_ns, watched_ns_.value_or(0));
    }
  }
  gpu.seen_ns = std::max(gpu.seen_ns, span.end_ns);
}

void ProcessHistory::read_call(const recording::Record& record) {
  const auto entry = call_kinds_.find(record[4]);
  const CallKind kind = entry == call_kinds_.end() ? CallKind::other : entry->second;
  if (kind != CallKind::launch && kind != CallKind::copy && kind != CallKind::wait) {
    return;
  }
  const Ns start_ns = recorded_time(record[0]);
  note_progress({start_ns, start_ns + recorded_time(record[3])});
  if (kind == CallKind::wait) {
    launches_since_wait_ = 0;
    return;
  }
  state_.uses_gpu = true;
  if (kind == CallKind::launch) {
    Thread& launcher = thread(record[2]);
    ++launcher.launches;
    launched_ns_ = launcher.launched_ns = start_ns;
    last_launch_ = record[1];
    ++launches_since_wait_;
  }
}

void ProcessHistory::read_work(const recording::Record& record) {
  const Ns start_ns = recorded_time(record[0]);
  const Ns length_ns = recorded_time(record[2]);
  note_progress({start_ns, start_ns + length_ns});
  state_.uses_gpu = true;
  const bool is_kernel = record.kind == recording::Kind::kernel;
  // A graph's kernel that names its node may name the wrong launch.
  last_finished_ = std::max(last_finished_, is_kernel && record[7] != 0 ? last_launch_ : record[1]);
  if (is_kernel) {
    GpuProgress& gpu = state_.gpu;
    gpu.longest_kernel_ns = std::max(gpu.longest_kernel_ns, length_ns);
    gpu.mean_kernel_ns += (length_ns - gpu.mean_kernel_ns) / std::min<Ns>(++kernels_, 1000);
  }
}

void ProcessHistory::read_sample(const recording::Record& record, const SampledStacks& stacks) {
  const Ns now_ns = std::max(recorded_time(record[0]), watched_ns_.value_or(0));
  // After Ctrl-Z the watcher has not run either.
  if (constexpr Ns kSuspensionNs = 2000 * kMillisecond;
      watched_ns_ && now_ns - *watched_ns_ > kSuspensionNs) {
    state_.resumed_ns = now_ns;
  }
  watched_ns_ = now_ns;
  for (std::size_t at = 2; at < record.numbers.size(); at += 2) {
    Thread& one = thread(record[at]);
    one.was_sampled = true;
    one.history.move_to(stacks.find(record[at + 1]), now_ns);
  }
}

void ProcessHistory::read_host_load(const recording::Record& record) {
  // Watchdogs, monitors and loops that poll take a few percent, and print a few lines.
  constexpr std::int64_t kLeastPercent = 20;
  constexpr std::int64_t kLeastBytesPerS = 256 * kKiB;
  // A monitor's one busy second is no progress, nor is the recorder's reading of operators.
  constexpr std::size_t kLeastReadings = 3;
  const Ns now_ns = recorded_time(record[0]);
  const bool was_suspended = watched_ns_ && now_ns - *watched_ns_ > 3000 * kMillisecond;
  state_.resumed_ns = record[2] != 0 || was_suspended ? now_ns : state_.resumed_ns;
  watched_ns_ = std::max(watched_ns_.value_or(0), now_ns);
  HostLoad host = state_.host.value_or(HostLoad{});
  for (const auto& [readings, shows_it, time_ns] :
       {std::tuple(&computed_, record[3] >= kLeastPercent, &host.computed_ns),
        std::tuple(&children_computed_, record[4] >= kLeastPercent, &host.children_computed_ns),
        std::tuple(&moved_data_, record[5] >= kLeastBytesPerS, &host.moved_data_ns)}) {
    (*readings <<= 1U)[0] = shows_it;
    *time_ns = shows_it && readings->count() >= kLeastReadings ? now_ns : *time_ns;
  }
  std::ranges::rotate(readings_ns_, readings_ns_.begin() + 1);
  readings_ns_.back() = now_ns;
  host.read_since_ns = readings_ns_.front();
  host.children = record[6];
  state_.host = host;
  state_.job_ranks = std::max(state_.job_ranks, record[7]);
  for (std::size_t at = 8; at < record.numbers.size(); at += 2) {
    thread(record[at]).run_state = known_value(record[at + 1], recording::RunState::timer);
  }
  if (host.children == 0 || still_for_ns(now_ns) < 3 * state_.second_ns) {
    children_.clear();
  }
}

void ProcessHistory::read_child(const recording::Record& record, const SampledStacks& stacks) {
  constexpr std::size_t kMostChildren = 64;
  ChildState child{.id = small(record[1]),
                   .run_state = known_value(record[3], recording::RunState::timer)};
  if (const std::shared_ptr<const SampledStack> stack = stacks.find(record[2])) {
    child.frames = stacks.texts_of(*stack);
    child.call = stack->call;
    child.is_in_open_loop =
        !stack->loops.empty() && stack->loops.back().kind != recording::LoopKind::bounded;
  }
  if (children_.size() < kMostChildren || children_.contains(child.id)) {
    children_[child.id] = std::move(child);
  }
}

bool ProcessHistory::has_ended(Ns now_ns) const {
  constexpr Ns kLongestUnseenNs = 3000 * kMillisecond;
  // One that has no stacks is watched only while it is still.
  const bool is_always_watched = threads_.at(state_.id).was_sampled;
  const Ns last_ns = is_always_watched || exited_ns_
                         ? std::max(watched_ns_.value_or(0), exited_ns_.value_or(0))
                         : now_ns;
  return now_ns - last_ns > kLongestUnseenNs;
}

// Autograd's thread launches too, but has no stack, and the thread that called it waits for it.
std::int64_t ProcessHistory::driving_thread(Ns now_ns) {
  std::pair<std::int64_t, std::int64_t> most{0, state_.id};
  for (auto& [id, one] : threads_) {
    one.history.settle(now_ns);
    if (one.was_sampled && !one.history.has_ended() && one.launches > most.first &&
        launched_ns_ - one.launched_ns < state_.second_ns) {
      most = {one.launches, id};
    }
  }
  return most.second;
}

Ns ProcessHistory::still_for_ns(Ns now_ns) {
  if (now_ns - state_.gpu.seen_ns < state_.second_ns) {
    return 0;
  }
  const Ns since_ns = threads_.at(driving_thread(now_ns)).history.still_since_ns();
  return now_ns - std::max(state_.gpu.seen_ns, since_ns);
}

ProcessState ProcessHistory::state(Ns now_ns, const SampledStacks& stacks) {
  ProcessState state = state_;
  state.has_ended = has_ended(now_ns);
  const bool is_sampled = threads_.at(state_.id).was_sampled;
  state.at_ns = is_sampled || state.has_ended
                    ? std::max(watched_ns_.value_or(0), exited_ns_.value_or(0))
                    : now_ns;
  if (state.gpu.traced_since_ns && last_launch_ > last_finished_) {
    state.gpu.unfinished_launches = launches_since_wait_;
  }
  const std::int64_t driver = driving_thread(state.at_ns);
  for (const auto& [id, one] : threads_) {
    if (one.was_sampled || id == driver) {
      ThreadState own = one.history.state(small(id), stacks);
      own.run_state = one.run_state;
      state.threads.insert(id == driver ? state.threads.begin() : state.threads.end(),
                           std::move(own));
    }
  }
  for (const auto& [id, child] : children_) {
    state.children.push_back(child);
  }
  return state;
}

}  // namespace gpuscope::trace
