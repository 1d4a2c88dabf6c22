// What `gpuscope profile` records: a timeline for each process that gave the GPU work.

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>
#include <span>
#include <utility>

#include "analysis/importers/importers.hpp"
#include "analysis/importers/recording/process_states.hpp"
#include "analysis/importers/recording/recorded_process.hpp"
#include "analysis/importers/recording/recorded_users.hpp"
#include "analysis/trace/limits.hpp"
#include "base/output/secrets.hpp"
#include "base/text.hpp"
#include "profiler/format/settings.hpp"

namespace gpuscope::trace {
namespace {

class RecordingReader {
 public:
  void read(const recording::Record& record) {
    using recording::Kind;
    RecordedIds& ids = ids_[{record.process, record.lane}];
    if (record.kind == Kind::name) {
      ids.names[record[0]] = stacks_.names.id_of(record.text.substr(0, kLongestRecordedNameBytes));
    } else if (record.kind == Kind::stack) {
      std::vector<NameId> frames;
      for (std::size_t at = 1; at < record.numbers.size(); ++at) {
        frames.push_back(ids.names[record[at]]);
      }
      ids.stacks[record[0]] = stacks_.add(std::move(frames));
    } else if (record.kind == Kind::launch_config) {
      ids.launch_configs[record[0]] = {std::max<std::int64_t>(0, record[1]), small(record[2]),
                                       small(record[3]), small(record[4])};
    } else if (record.kind == Kind::symbol) {
      stacks_.explain(record.words());
    } else if (record.kind == Kind::dropped) {
      dropped_ += small(record[0]);
      process(record.process).count_dropped(small(record[0]));
    } else if (record.kind == Kind::warning) {
      constexpr std::size_t kMostWarnings = 20;
      if (warnings_.size() < kMostWarnings) {
        warnings_.emplace(shortened(record.text, 500), record.lane != recording::Lane::watcher);
      }
    } else if (record.kind == Kind::marked) {
      read_mark(record);
      process(record.process).read(record, ids);
    } else if (record.lane != recording::Lane::watcher) {
      process(record.process).read(record, ids);
    } else if (record.kind == Kind::sample) {
      process(static_cast<int>(record[1])).read(record, ids);
    } else if (record.kind == Kind::locked || record.kind == Kind::running) {
      process(static_cast<int>(record[0])).read(record, ids);
    } else if (record.kind == Kind::card_users || record.kind == Kind::other_count ||
               record.kind == Kind::other_process) {
      read_card_users(record, run_.card_users);
    } else {
      read_run(record);
    }
  }

  void finish(const std::string& file, std::size_t lost_bytes, Trace& trace) && {
    if (!window_) {
      throw Error("it is cut short before its first record; record it again");
    }
    const Span window = *window_;
    warn(file, lost_bytes, trace);
    if (std::ranges::none_of(processes_, [](const auto& one) { return one.second.has_work(); })) {
      process(0);
      const auto most = std::ranges::max_element(
          processes_, {}, [](const auto& entry) { return entry.second.activeness(); });
      const bool died_young = std::ranges::any_of(
          processes_, [&](const auto& one) { return one.second.died_young(window.end_ns); });
      std::move(most->second).finish(file, run_, window, trace);
      trace.timelines.back().hints_at_untraced_gpu |= may_have_missed_ || run_.was_attached;
      trace.timelines.back().cut_short = !is_closed_ || lost_bytes > 0 || died_young;
      note_losses(std::span(&trace.timelines.back(), 1), lost_bytes);
      number_ranks(std::span(&trace.timelines.back(), 1));
      trace.timelines.back().clock_epoch_ns = started_ns_;
      return;
    }
    const std::size_t first = trace.timelines.size();
    note_hidden_failures(trace);
    pass_on_exception();
    for (auto& [id, one] : processes_) {
      if (one.has_work()) {
        std::move(one).finish(file, run_, window, trace);
        trace.timelines.back().clock_epoch_ns = started_ns_;
      }
    }
    note_losses(std::span(trace.timelines).subspan(first), lost_bytes);
    number_ranks(std::span(trace.timelines).subspan(first));
  }

 private:
  RecordedProcess& process(int id) {
    RecordedProcess& one = processes_.try_emplace(id, id, stacks_).first->second;
    if (std::ssize(processes_) > kMostRecordedProcesses) {
      throw Error(fmt::format("it has over {} processes; record a shorter stretch",
                              kMostRecordedProcesses));
    }
    return one;
  }

  // The first process to make it opens the window.
  void read_mark(const recording::Record& record) {
    if (const Ns time_ns = std::clamp<Ns>(record[0], 1, kLongestRecordNs);
        window_ && !is_closed_ && (window_->start_ns == 0 || time_ns < window_->start_ns)) {
      window_ = {time_ns, time_ns};
    }
  }

  void read_run(const recording::Record& record) {
    const Ns time_ns = std::clamp<Ns>(record[0], 0, kLongestRecordNs);
    if (const std::vector<std::string> words = record.words();
        record.kind == recording::Kind::run && !words.empty()) {
      run_.host = words.front();
      run_.command = {words.begin() + 1, words.end()};
      if (record[1] == 0) {
        run_.command = output::mask_command(run_.command, output::Origin::stored).words;
      }
      if (record[3] > 1) {
        rank_ = {small(record[2]), small(record[3])};
      }
      run_.began_late = record[6] != 0;
      run_.was_attached = record[6] == static_cast<std::int64_t>(recording::Start::attached);
      window_ = {time_ns, time_ns};
      // Earlier releases did not record it.
      started_ns_ = record[4] > 0 ? std::optional(record[4]) : std::nullopt;
    } else if (record.kind == recording::Kind::stop && window_) {
      // A second one says how a program ended that had outlived the window.
      if (!std::exchange(is_closed_, true)) {
        window_->end_ns = std::max(window_->start_ns, time_ns);
        may_have_missed_ = record[1] != 0;
        run_.ending.outside_window = record[2] != 0 || window_->start_ns > 0;
      }
      run_.ending = {run_.ending.outside_window, small(record[3]), small(record[4]),
                     record[2] == 0};
    }
  }

  // A rank that fails before its first kernel has no timeline, and still ends its job.
  void pass_on_exception() {
    RecordedProcess* last_with_work = nullptr;
    std::vector<std::string> without_work;
    for (auto& [id, one] : processes_) {
      if (one.has_work()) {
        last_with_work = &one;
      } else if (!one.exception().empty()) {
        without_work = one.exception();
      }
    }
    if (last_with_work != nullptr && last_with_work->exception().empty() &&
        run_.ending.status != 0) {
      last_with_work->set_exception(std::move(without_work));
    }
  }

  // A recorded parent that ended well has seen how its workers ended, and found no fault in it.
  bool has_content_parent(const RecordedProcess& one) const {
    const auto parent = processes_.find(one.parent());
    return parent != processes_.end() && parent->second.has_ended_well();
  }

  // A shell gives the status of its last command, so `python train.py | tee log` always has 0.
  void note_hidden_failures(Trace& trace) {
    const bool has_shell = std::ranges::any_of(run_.command, [](const std::string& word) {
      return output::is_shell(word) || word.ends_with(".sh");
    });
    if (!has_shell || !run_.ending.is_known || run_.ending.status + run_.ending.signal != 0) {
      return;
    }
    // Any other process may be a script's test for a GPU, whose status is its answer.
    std::set<int> parents_of_work;
    for (const auto& [id, one] : processes_) {
      if (one.has_work()) {
        parents_of_work.insert(one.parent());
      }
    }
    bool has_vanished = false;
    for (const auto& [id, one] : processes_) {
      if (has_content_parent(one)) {
        continue;
      }
      has_vanished |= one.has_work() && !one.has_stopped() && one.exit_status() == 0;
      if (run_.ending.status == 0 && !one.may_have_been_terminated() &&
          (one.has_work() || one.has_rank() || parents_of_work.contains(id))) {
        run_.ending.status = one.exit_status();
      }
    }
    if (run_.ending.status != 0) {
      trace.warnings.push_back(fmt::format(
          "a process of the program exited with status {}, which the shell did not pass on",
          run_.ending.status));
    }
    if (has_vanished) {
      trace.missing.emplace_back(
          "a process that used the GPU ended without exiting, and the shell may hide that it was "
          "killed");
      trace.warnings.push_back(trace.missing.back() + "; profile the program itself to see");
    }
  }

  void warn(const std::string& file, std::size_t lost_bytes, Trace& trace) const {
    for (const auto& [warning, stopped_a_recorder] : warnings_) {
      trace.warnings.push_back(stopped_a_recorder ? "the recording stopped: " + warning : warning);
      if (stopped_a_recorder) {
        trace.missing.push_back(trace.warnings.back());
      }
    }
    if (lost_bytes > 0 || !is_closed_) {
      trace.missing.push_back(fmt::format("{:?} is cut short or damaged", file));
    }
    if (dropped_ > 0) {
      trace.missing.push_back(fmt::format("{:?} has lost {}", file, counted(dropped_, "record")));
      trace.warnings.push_back(
          fmt::format("{} were dropped, whose time may look idle", counted(dropped_, "record")));
    }
    if (lost_bytes > 0) {
      trace.warnings.push_back(
          fmt::format("{:?} has {} that are cut short or damaged, whose time may look idle", file,
                      format_bytes(static_cast<std::int64_t>(lost_bytes))));
    } else if (!is_closed_) {
      trace.warnings.push_back(fmt::format(
          "{:?} is cut short, or still being recorded; what it holds so far is analyzed", file));
    }
  }

  // A damaged chunk may have been any process's. Records that were dropped by a process without a
  // timeline count for the first.
  void note_losses(std::span<Timeline> timelines, std::size_t lost_bytes) const {
    std::int64_t unplaced = dropped_;
    for (Timeline& timeline : timelines) {
      for (const Loss& loss : timeline.losses) {
        unplaced -= loss.reason == LossReason::dropped ? loss.records.value_or(0) : 0;
      }
      if (lost_bytes > 0 || !is_closed_ || timeline.cut_short) {
        note_loss(timeline, LossReason::cut_short, std::nullopt);
      }
    }
    note_loss(timelines.front(), LossReason::dropped, unplaced);
  }

  // Processes that no launcher has numbered count in the order of their ids.
  void number_ranks(std::span<Timeline> timelines) const {
    // A launcher's task may itself start several ranks, as torchrun under srun does.
    if (rank_ && timelines.size() == 1 &&
        timelines.front().rank.value_or(rank_->first) == rank_->first) {
      std::tie(timelines.front().rank, timelines.front().job_ranks) = *rank_;
    }
    std::set<std::optional<int>> ranks;
    for (const Timeline& timeline : timelines) {
      ranks.insert(timeline.rank);
    }
    if (timelines.size() > 1 && (ranks.size() < timelines.size() || ranks.contains(std::nullopt))) {
      for (int rank = 0; Timeline& timeline : timelines) {
        timeline.rank = rank++;
      }
    }
  }

  RecordedStacks stacks_;
  std::map<std::pair<int, recording::Lane>, RecordedIds> ids_;
  std::map<int, RecordedProcess> processes_;
  Recorded run_;
  std::optional<Span> window_;
  std::optional<Ns> started_ns_;             // As a Unix time.
  std::optional<std::pair<int, int>> rank_;  // Of `gpuscope profile` itself, and how many.
  std::set<std::pair<std::string, bool>> warnings_;
  std::int64_t dropped_ = 0;
  bool is_closed_ = false;
  bool may_have_missed_ = false;
};

bool is_recording(std::string_view head) { return head.starts_with(output::kRecordingMark); }

std::string read_recording(Input& input, const LoadOptions& /*options*/, Trace& trace) {
  const std::string_view rest = input.head().substr(output::kRecordingMark.size());
  if (!rest.starts_with(recording::kVersionLine)) {
    throw Error(recording::kVersionLine.starts_with(rest)
                    ? "it is cut short before its first record; record it again"
                    : fmt::format("it is a recording of version {:?}; update gpuscope, or copy it "
                                  "again as a binary file",
                                  rest.substr(0, std::min<std::size_t>(rest.find('\n'), 8))));
  }
  RecordingReader contents;
  ProcessStates states;
  recording::Reader reader([&](const recording::Record& record) {
    contents.read(record);
    states.read(record);
  });
  std::size_t skipped = output::kRecordingMark.size() + recording::kVersionLine.size();
  for (std::string piece; input.append_to(piece); piece.clear()) {
    reader.feed(std::string_view(piece).substr(std::exchange(skipped, 0)));
  }
  reader.finish();
  std::move(contents).finish(input.file().string(), reader.lost_bytes(), trace);
  std::ranges::move(states.last(input.file().string()), std::back_inserter(trace.last_states));
  return "gpuscope recording";
}

}  // namespace

Importer recording_importer() {
  return {.recognises = is_recording, .read = read_recording, .gives_timeline = true};
}

}  // namespace gpuscope::trace
