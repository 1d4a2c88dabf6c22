#include "analysis/hangs/hang.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "analysis/lines/training.hpp"

namespace gpuscope::analysis {
namespace {

bool waits_for_ranks(const ProcessStall& rank) {
  if (rank.process->has_ended) {
    return false;
  }
  if (rank.kind == ProcessStall::Kind::stuck_gpu) {
    return rank.process->gpu.uses_nccl;
  }
  return rank.kind == ProcessStall::Kind::waits &&
         is_one_of(rank.awaited(), {Awaited::collective, Awaited::backward});
}

// Of ranks that wait at different lines, most are right. Else those that are where every step is.
void split_by_line(Hang& hang) {
  const auto line_of = [&](std::size_t at) -> const std::optional<Where>& {
    return hang.ranks[at].waits.front().where;
  };
  const auto weight_of = [&](std::size_t at) {
    const ProcessStall& rank = hang.ranks[at];
    return std::tuple(std::ranges::count(hang.waiting, line_of(at), line_of),
                      rank.awaited() == Awaited::backward, rank.driver().history.visits);
  };
  const std::optional<Where>& usual = line_of(std::ranges::max(hang.waiting, {}, weight_of));
  const auto others = std::ranges::stable_partition(
      hang.waiting, [&](std::size_t at) { return line_of(at) == usual; });
  hang.missing.assign(others.begin(), others.end());
  hang.waiting.erase(others.begin(), others.end());
}

void find_missing_ranks(Hang& hang) {
  std::int64_t job_ranks = 0;
  for (std::size_t at = 0; at < hang.ranks.size(); ++at) {
    (waits_for_ranks(hang.ranks[at]) ? hang.waiting : hang.missing).push_back(at);
    job_ranks = std::max(job_ranks, hang.ranks[at].process->job_ranks);
  }
  const bool is_a_job =
      hang.ranks.size() > 1 || job_ranks > 1 || hang.ranks.front().awaited() == Awaited::collective;
  if (hang.waiting.empty() || !is_a_job) {
    hang.waiting.clear();
    hang.missing.clear();
  } else if (hang.missing.empty()) {
    split_by_line(hang);
    hang.has_unseen_ranks =
        hang.missing.empty() && (job_ranks > std::ssize(hang.ranks) || hang.ranks.size() == 1);
  }
}

// None if this rank alone says that the program does not hang.
std::optional<trace::Ns> patience_with(const ProcessStall& rank, const Hang& hang, bool trains) {
  using Kind = ProcessStall::Kind;
  if (rank.kind == Kind::undecided || rank.kind == Kind::idle) {
    return std::nullopt;
  }
  const bool is_awaited = !hang.waiting.empty();
  trace::Ns least_s = hang.has_unseen_ranks ? kLongPatienceS : 0;
  if (rank.awaited() == Awaited::timer && rank.kind != Kind::stuck_gpu) {
    // Without training, that is how a service watches a folder.
    if (!is_awaited && !trains && !rank.waits.front().trains) {
      return std::nullopt;
    }
    // The user's own sleep, outside every loop, is a pause between two phases.
    if (!is_awaited && rank.driver().call == recording::LineCall::sleep &&
        rank.driver().loops.empty()) {
      return std::nullopt;
    }
    if (rank.kind == Kind::waits) {
      least_s = is_awaited ? kLongPatienceS / 3 : kLongPatienceS;
    }
  }
  return std::max(rank.patience_ns, least_s * rank.process->second_ns);
}

// On the wall clock, which the recordings of a job share.
struct StallTimes {
  trace::Ns now_ns = 0;
  trace::Ns start_ns = 0;
  trace::Ns progress_ns = 0;

  void add(const ProcessStall& rank, const Hang& hang) {
    const trace::ProcessState& process = *rank.process;
    if (process.has_ended) {
      // Until then, the others had a rank to wait for.
      note_progress(process, hang.missing.empty() ? 0 : process.at_ns);
      return;
    }
    now_ns = std::max(now_ns, process.epoch_ns + process.at_ns);
    start_ns = std::max(start_ns, process.epoch_ns + rank.start_ns);
    note_progress(process, rank.progress_ns);
    // Ranks that are all in one collective, and compute, may be reducing something large.
    if (hang.missing.empty() && rank.kind == ProcessStall::Kind::waits && process.host &&
        !hang.has_unseen_ranks) {
      note_progress(process, process.host->computed_ns);
    }
  }

  void note_progress(const trace::ProcessState& process, trace::Ns time_ns) {
    progress_ns = std::max(progress_ns, process.epoch_ns + time_ns);
  }
};

bool has_launched(const trace::ProcessState& process) {
  const trace::GpuProgress& gpu = process.gpu;
  return !process.has_ended &&
         (gpu.longest_kernel_ns > 0 || gpu.unfinished_launches > 0 || process.was_running_before);
}

}  // namespace

const ProcessStall& Hang::culprit() const {
  // One that is stuck itself explains those that merely wait, for it or for a file of its own.
  std::vector<std::size_t> all(ranks.size());
  std::iota(all.begin(), all.end(), 0);
  return ranks[std::ranges::min(all, {}, [&](std::size_t at) {
    return std::tuple(ranks[at].process->has_ended, std::ranges::count(missing, at) == 0,
                      waits_for_ranks(ranks[at]), ranks[at].kind == ProcessStall::Kind::polls);
  })];
}

std::optional<Hang> find_hang(std::span<const trace::ProcessState> states, bool trains,
                              trace::Ns least_s) {
  if (std::ranges::none_of(states, has_launched)) {
    return std::nullopt;
  }
  Hang hang;
  StallTimes times;
  for (const trace::ProcessState& process : states) {
    ProcessStall stall = stall_of(process, trains);
    if (process.uses_gpu || process.rank) {
      hang.ranks.push_back(std::move(stall));
    } else if (!process.has_ended) {
      // A parent that has only started CUDA may be the one that serves, or prepares the data.
      if (stall.kind == ProcessStall::Kind::idle && !stall.driver().ended_ns) {
        return std::nullopt;
      }
      times.note_progress(process, process.host ? process.host->computed_ns : 0);
    }
  }
  std::ranges::stable_sort(hang.ranks, {},
                           [](const ProcessStall& rank) { return rank.process->rank; });
  find_missing_ranks(hang);
  trace::Ns patience_ns = least_s * states.front().second_ns;
  for (const ProcessStall& rank : hang.ranks) {
    const std::optional<trace::Ns> own =
        rank.process->has_ended ? std::optional<trace::Ns>(0) : patience_with(rank, hang, trains);
    if (!own) {
      return std::nullopt;
    }
    patience_ns = std::max(patience_ns, *own);
    times.add(rank, hang);
  }
  if (times.now_ns - times.progress_ns < patience_ns) {
    return std::nullopt;
  }
  hang.length_ns = times.now_ns - times.start_ns;
  return hang;
}

std::optional<Hang> find_hang(const trace::Trace& trace) {
  // Most runs end well, and this spares them the search of their names.
  if (trace.last_states.empty()) {
    return std::nullopt;
  }
  return find_hang(trace.last_states, std::ranges::any_of(trace.timelines, shows_training),
                   kLeastInterruptedHangS);
}

}  // namespace gpuscope::analysis
