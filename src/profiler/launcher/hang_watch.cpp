#include "profiler/launcher/hang_watch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/hangs/hang_fix.hpp"
#include "analysis/hangs/hang_text.hpp"
#include "analysis/lines/training.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "profiler/launcher/native_frames.hpp"
#include "profiler/stacks/symbols.hpp"

namespace gpuscope::launcher {
namespace {

std::int64_t hang_divisor() {
  const std::optional<std::string> text = os::environment_variable("GPUSCOPE_HANG_DIVISOR");
  return std::clamp<std::int64_t>(parse_integer(text.value_or("")).value_or(1), 1,
                                  recording::kMostHangDivisor);
}

HangNotice notice_of(const analysis::Hang& hang) {
  const analysis::HangPlace place = analysis::place_of(hang);
  HangNotice notice{"the program seems to hang"};
  if (place.where) {
    notice.sentence += fmt::format(" at {}:{}", place.where->file, place.where->line);
  }
  if (place.place) {
    notice.sentence += ", " + *place.place;
  }
  notice.details = analysis::thread_texts(hang);
  notice.details.insert(notice.details.begin(), analysis::summary_text(hang));
  notice.details.push_back(analysis::fix_for_hang(hang));
  notice.details.emplace_back(
      "It is left running. Ctrl-C or SIGTERM ends it, and gives the report");
  return notice;
}

}  // namespace

HangWatch::HangWatch(OnHangNotice on_notice)
    : on_notice_(std::move(on_notice)),
      divisor_(hang_divisor()),
      second_ns_(1000 * trace::kMillisecond / divisor_) {}

void HangWatch::read(const recording::Record& record) {
  states_.read(record);
  if (record.kind == recording::Kind::name) {
    trains_ = trains_ || analysis::names_training(record.text);
  } else if (record.kind == recording::Kind::device && record.words().size() > 1) {
    cards_.insert(record.words()[1]);
  } else if (record.kind == recording::Kind::context) {
    cards_.emplace(record.text);
  } else if (record.kind == recording::Kind::interrupt) {
    interrupted_ns_ = record[0];
  }
}

void HangWatch::look(std::int64_t now_ns, const std::map<int, StackLog>& logs,
                     const std::set<int>& recorders, BuiltIns& built_ins,
                     recording::Writer& writer) {
  if (now_ns < next_look_ns_) {
    return;
  }
  next_look_ns_ = now_ns + second_ns_;
  std::int64_t longest_ns = 0;
  std::erase_if(stalls_, [&](const auto& entry) { return !logs.contains(entry.first); });
  for (const auto& [process, log] : logs) {
    const std::int64_t still_ns =
        recorders.contains(process) ? states_.still_for_ns(process, now_ns) : 0;
    longest_ns = std::max(longest_ns, still_ns);
    if (still_ns < second_ns_) {
      stalls_.erase(process);
    } else {
      stalls_.try_emplace(process, process)
          .first->second.write(now_ns, log.threads(), recorders, built_ins, writer);
    }
  }
  if (!stalls_.empty()) {
    card_loads_.write(cards_, writer);
  }
  if (announced_ || longest_ns >= 4 * second_ns_) {
    const std::vector<trace::ProcessState> states = states_.current();
    // The names are read back from the file, and are there at the next look.
    if (!name_native_frames(states, writer)) {
      judge(now_ns, states);
    }
  }
}

// The others get their lines as the recording ends, which a gpuscope that is killed never does.
bool HangWatch::name_native_frames(const std::vector<trace::ProcessState>& states,
                                   recording::Writer& writer) {
  std::set<std::string> frames;
  for (const trace::ProcessState& process : states) {
    for (const trace::ThreadState& thread : process.threads) {
      const bool rests = !thread.ended_ns && process.at_ns - thread.rests_since_ns > 3 * second_ns_;
      for (const std::string& frame : thread.frames) {
        if (rests && frame.starts_with('/') && stacks::is_bare_address(frame) &&
            named_frames_.insert(frame).second) {
          frames.insert(frame);
        }
      }
    }
  }
  write_symbols(frames, writer);
  return !frames.empty();
}

void HangWatch::judge(std::int64_t now_ns, const std::vector<trace::ProcessState>& states) {
  // What a program does as it is ended is neither a hang nor the end of one.
  if (constexpr std::int64_t kShutdownS = 30;
      interrupted_ns_ && now_ns - *interrupted_ns_ < kShutdownS * second_ns_) {
    return;
  }
  if (!announced_) {
    if (const std::optional<analysis::Hang> hang = analysis::find_hang(states, trains_, least_s_)) {
      announced_ = {states_.now_ns(), hang->length_ns};
      on_notice_(notice_of(*hang));
    }
    return;
  }
  bool uses_the_gpu = false;
  for (const trace::ProcessState& process : states) {
    if (process.uses_gpu && !process.has_ended &&
        analysis::stall_of(process, trains_).progress_ns > announced_->at_ns) {
      announced_->moved_ns = announced_->moved_ns.value_or(now_ns);
      uses_the_gpu = uses_the_gpu || process.gpu.seen_ns > *announced_->moved_ns;
    }
  }
  // One that dies of its own time-out moves too, but not for long.
  if (uses_the_gpu ||
      now_ns - announced_->moved_ns.value_or(now_ns) > trace::kLongestShutdownS * second_ns_) {
    take_back(now_ns);
  }
}

void HangWatch::take_back(std::int64_t now_ns) {
  const std::int64_t length_ns =
      announced_ ? announced_->length_ns + announced_->moved_ns.value_or(now_ns) - announced_->at_ns
                 : 0;
  announced_.reset();
  // It may pause so again, as at the end of each epoch.
  least_s_ = std::max(least_s_, 2 * length_ns / second_ns_);
  on_notice_({fmt::format("the program has gone on after about {}, so that was a pause and no hang",
                          format_duration(trace::seconds(length_ns)))});
}

void HangWatch::close(std::int64_t now_ns) {
  if (announced_ &&
      !analysis::find_hang(states_.last(""), trains_, analysis::kLeastInterruptedHangS)) {
    take_back(now_ns);
  }
}

}  // namespace gpuscope::launcher
