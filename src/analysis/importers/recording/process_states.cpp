#include "analysis/importers/recording/process_states.hpp"

#include <algorithm>
#include <set>

#include "analysis/trace/builder.hpp"
#include "analysis/trace/limits.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {

ProcessStates::Process& ProcessStates::process(std::int64_t id) {
  if (constexpr std::size_t kMostProcesses = 256;
      processes_.size() >= kMostProcesses && !processes_.contains(id)) {
    processes_.erase(std::ranges::min_element(processes_, {}, [&](const auto& entry) {
      const ProcessHistory& history = entry.second.history;
      return std::pair(!history.has_ended(now_ns_), history.launched_ns());
    }));
  }
  auto entry = processes_.find(id);
  if (entry == processes_.end()) {
    entry = processes_.emplace(id, Process{ProcessHistory(small(id), second_ns_)}).first;
  }
  return entry->second;
}

void ProcessStates::read(const recording::Record& record) {
  if (record.kind == recording::Kind::context) {
    process(record[0]).history.add_context(record.text);
  } else if (record.lane == recording::Lane::watcher) {
    read_from_watcher(record);
  } else {
    process(record.process).history.read_from_recorder(record);
  }
}

void ProcessStates::read_from_watcher(const recording::Record& record) {
  using recording::Kind;
  switch (record.kind) {
    case Kind::run:
      rank_ = record[3] > 1 ? std::optional(std::pair(small(record[2]), small(record[3])))
                            : std::nullopt;
      epoch_ns_ = std::clamp<Ns>(record[4], 0, kLatestTimeNs);
      second_ns_ = 1000 * kMillisecond / std::clamp<Ns>(record[5], 1, recording::kMostHangDivisor);
      break;
    case Kind::joined:
      process(record[1]).history.join(record);
      break;
    case Kind::sample:
      process(record[1]).history.read_sample(record, stacks_);
      advance(record[0]);
      break;
    case Kind::host_load:
      process(record[1]).history.read_host_load(record);
      advance(record[0]);
      // The watcher judges as it writes this, and an interrupt may follow its notice at once.
      keep_stall(process(record[1]));
      break;
    case Kind::child_stack:
      process(record[0]).history.read_child(record, stacks_);
      break;
    case Kind::card_load:
      cards_[lower_case(record.text)] = {recorded_time(record[0]), recorded_time(record[1]),
                                         recorded_time(record[2])};
      break;
    case Kind::interrupt:
      advance(record[0]);
      interrupt();
      break;
    case Kind::stop:
      // A second one says how a program ended that had outlived the window.
      if (!std::exchange(is_closed_, true)) {
        now_ns_ = std::max(now_ns_, recorded_time(record[0]));
      }
      if (record[2] == 0) {
        ending_ = record[3] != 0 || record[4] != 0 ? Ending::failure : Ending::success;
      }
      break;
    default:
      stacks_.read(record);
  }
}

void ProcessStates::advance(Ns time_ns) {
  now_ns_ = std::max(now_ns_, recorded_time(time_ns));
  if (4 * (now_ns_ - kept_ns_) >= second_ns_) {
    kept_ns_ = now_ns_;
    for (auto& [id, one] : processes_) {
      keep_stall(one);
    }
  }
}

// A handler of the signal may well launch some kernels, as for a last checkpoint.
bool ProcessStates::has_gone_on(const Process& one) const {
  const bool shuts_down = one.was_interrupted && ending_ != Ending::success;
  return one.stall && one.history.launched_ns() >
                          one.stall->at_ns + (shuts_down ? kLongestShutdownS * second_ns_ : 0);
}

void ProcessStates::keep_stall(Process& one) {
  if (has_gone_on(one)) {
    one.stall.reset();
    one.was_interrupted = false;
  }
  if (one.was_interrupted || !one.history.has_started_cuda() || one.history.has_ended(now_ns_)) {
    return;
  }
  // A shorter stall just after a long one is a part of shutting down.
  const Ns still_ns = one.history.still_for_ns(now_ns_);
  if (still_ns >= 3 * second_ns_ && (!one.stall || still_ns >= one.stall_ns ||
                                     now_ns_ - one.stall->at_ns > kLongestShutdownS * second_ns_)) {
    one.stall = state_of(one);
    one.stall_ns = still_ns;
  }
}

void ProcessStates::interrupt() {
  for (auto& [id, one] : processes_) {
    if (!one.was_interrupted && one.stall) {
      one.was_interrupted = now_ns_ - one.stall->at_ns < 1000 * kMillisecond;
      one.stall = one.was_interrupted ? one.stall : std::nullopt;
    }
  }
}

Ns ProcessStates::still_for_ns(int process, Ns now_ns) {
  const auto entry = processes_.find(process);
  return entry == processes_.end() ? 0 : entry->second.history.still_for_ns(now_ns);
}

ProcessState ProcessStates::state_of(Process& one) {
  ProcessState state = one.history.state(now_ns_, stacks_);
  for (const std::string& uuid : one.history.cards()) {
    if (const auto card = cards_.find(lower_case(uuid)); card != cards_.end()) {
      // One card that is stuck is enough, while the others are idle.
      const CardLoad& load = card->second;
      const CardLoad all = state.card.value_or(load);
      state.card = {std::max(all.busy_ns, load.busy_ns),
                    std::min(all.unsaturated_ns, load.unsaturated_ns),
                    std::max(all.memory_traffic_ns, load.memory_traffic_ns)};
    }
  }
  return state;
}

// The ranks are numbered as their timelines are.
std::vector<ProcessState> ProcessStates::as_a_job(std::vector<ProcessState> states) const {
  // A launcher that has only started CUDA looks like a rank to an attachment.
  const auto is_a_rank = [](const ProcessState& state) {
    return state.rank || state.gpu.seen_ns > 0;
  };
  if (std::ranges::any_of(states, is_a_rank)) {
    for (ProcessState& state : states) {
      state.uses_gpu = state.uses_gpu && (!state.was_running_before || is_a_rank(state));
    }
  }
  std::set<std::optional<int>> ranks;
  std::size_t with_work = 0;
  for (const ProcessState& state : states) {
    if (state.uses_gpu) {
      ranks.insert(state.rank);
      ++with_work;
    }
  }
  const bool counts = with_work > 1 && (ranks.size() < with_work || ranks.contains(std::nullopt));
  for (int next = 0; ProcessState& state : states) {
    state.epoch_ns = epoch_ns_;
    if (counts) {
      state.rank = state.uses_gpu ? std::optional(next++) : std::nullopt;
    } else if (rank_ && with_work == 1 && state.uses_gpu &&
               state.rank.value_or(rank_->first) == rank_->first) {
      state.rank = rank_->first;
      state.job_ranks = rank_->second;
    }
  }
  return states;
}

std::vector<ProcessState> ProcessStates::current() {
  std::vector<ProcessState> states;
  for (auto& [id, one] : processes_) {
    if (one.history.has_started_cuda()) {
      states.push_back(state_of(one));
    }
  }
  return as_a_job(std::move(states));
}

std::vector<ProcessState> ProcessStates::last(const std::string& file) {
  const Ns shutdown_ns =
      ending_ == Ending::failure ? kLongestShutdownS * second_ns_ : 1000 * kMillisecond;
  bool was_interrupted = false;
  std::vector<ProcessState> states;
  for (auto& [id, one] : processes_) {
    if (!one.history.has_started_cuda()) {
      continue;
    }
    const bool ends_in_it = one.stall && !has_gone_on(one) &&
                            (one.was_interrupted || now_ns_ - one.stall->at_ns < shutdown_ns);
    was_interrupted = was_interrupted || (ends_in_it && one.was_interrupted);
    ProcessState& state = states.emplace_back(ends_in_it ? *one.stall : state_of(one));
    state.file = file;
    // A program that fails soon after a short wait has gone on from it, and has not given up on it.
    if (constexpr Ns kShortestTimeOutS = 10; ends_in_it && ending_ == Ending::failure &&
                                             !one.was_interrupted &&
                                             one.stall_ns < kShortestTimeOutS * second_ns_) {
      state.resumed_ns = state.at_ns;
    }
    for (ThreadState& thread : state.threads) {
      thread.frames = stacks_.explained(thread.frames);
    }
  }
  if (ending_ == Ending::success && !was_interrupted) {
    // Another recording's rank may still wait for this one.
    std::erase_if(states, [&](const ProcessState& /*state*/) { return !rank_; });
    for (ProcessState& state : states) {
      state.has_ended = true;
    }
  }
  return as_a_job(std::move(states));
}

}  // namespace gpuscope::trace
