#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analysis/diagnosis.hpp"
#include "analysis/lines/recorded_lines.hpp"
#include "analysis/trace/trace.hpp"

namespace gpuscope::analysis {

// What the name of a range says of it.
enum class Hint : std::uint8_t {
  none,
  loading,
  sleeping,
  collecting,
  writing,
  copying,
  compiling,
  communicating,
  waiting,
  receiving,  // From another thread or process.
  profiling,
  // No name gives these: another thread has the interpreter's lock.
  locked_out,
  locked_out_by_pinning
};

// Of a range or a frame, by its whole name and the parts of that.
Hint hint_named(std::string_view name, trace::FrameKind kind, std::string_view file,
                std::string_view function);

// Answers what a host thread was doing at a moment. Several threads may ask at once.
class Stacks {
 public:
  struct Weighted {
    std::vector<const trace::Range*> stack;
    double weight = 1;  // In a recording, that of the sighting.
  };

  explicit Stacks(const trace::Timeline& timeline);

  // Outermost first.
  std::vector<const trace::Range*> at(std::uint32_t thread, trace::Ns time_ns) const;

  // The same, for a thread that has Python frames then. A backward pass launches from a thread that
  // has none, while the user's thread waits in backward().
  std::vector<const trace::Range*> user_stack_at(std::uint32_t thread, trace::Ns time_ns) const {
    return weighted_user_stack_at(thread, time_ns).stack;
  }
  Weighted weighted_user_stack_at(std::uint32_t thread, trace::Ns time_ns) const;

  Hint hint_of(const trace::Range& range) const;
  // That of the outermost range that has one: a loader that copies is loading.
  Hint hint_of(const std::vector<const trace::Range*>& stack) const;

  // 0 if it has none.
  trace::FrameId innermost_frame(const std::vector<const trace::Range*>& stack) const;

  // The innermost frame of the user's own code.
  std::optional<Where> where_in(const std::vector<const trace::Range*>& stack) const;

  // Those that have Python frames at some time.
  std::span<const std::uint32_t> python_threads() const { return python_threads_; }
  // Only a recording's stack samples can show that.
  bool is_asleep(std::uint32_t thread, trace::Ns time_ns) const;

  // Null unless the timeline is a recording. Its frames stand among the ranges, without times.
  const RecordedLines* recorded() const { return recorded_ ? &*recorded_ : nullptr; }

 private:
  struct Entry {
    std::uint32_t range;
    std::uint32_t parent;
  };

  std::vector<const trace::Range*> ranges_at(std::uint32_t thread, trace::Ns time_ns) const;

  const trace::Timeline* timeline_;
  std::optional<RecordedLines> recorded_;
  std::vector<std::vector<Entry>> threads_;
  std::vector<std::uint32_t> python_threads_;
  // For each name, as a frame's and as another range's: its hint plus one, once that is known.
  mutable std::vector<std::atomic<std::uint8_t>> hints_;
};

}  // namespace gpuscope::analysis
