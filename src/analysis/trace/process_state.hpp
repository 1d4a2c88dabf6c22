#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/span.hpp"
#include "profiler/format/hang_records.hpp"

// What a recorded process was doing at one moment, and since when. Times are the recording's own,
// from the program's start.
namespace gpuscope::trace {

// Of the times for which the GPU was left without work, and then got more.
struct Pauses {
  std::array<Ns, 3> longest_ns{};  // Longest first.
  std::int64_t count = 0;

  void add(Ns length_ns) {
    ++count;
    longest_ns.back() = std::max(longest_ns.back(), length_ns);
    std::ranges::sort(longest_ns, std::greater{});
  }
};

// What a thread did earlier with the same stack.
struct StackHistory {
  std::int64_t visits = 0;
  Ns longest_visit_ns = 0;
  Pauses pauses;
};

// A loop of the user's Python that a thread has not left since then.
struct EnteredLoop {
  std::string frame;  // One within it, in the same function.
  int line = 0;       // Of its `for` or `while`.
  recording::LoopKind kind = recording::LoopKind::bounded;
  Ns since_ns = 0;
  std::int64_t rounds = 0;  // That the samples showed, so there may have been more.
};

struct ThreadState {
  int id = 0;
  std::vector<std::string> frames;                        // Innermost first.
  recording::LineCall call = recording::LineCall::other;  // On the innermost line of the user's.
  recording::RunState run_state = recording::RunState::unknown;
  Ns rests_since_ns = 0;       // With this stack, but for moments such as the end of a time-out.
  Ns held_since_ns = 0;        // In every sample.
  std::optional<Ns> ended_ns;  // Then the frames are its last.
  StackHistory history;
  std::vector<EnteredLoop> loops;  // Outermost first.
};

// The main thread of a process that this one started, such as a loader's worker.
struct ChildState {
  int id = 0;
  std::vector<std::string> frames;
  recording::LineCall call = recording::LineCall::other;
  recording::RunState run_state = recording::RunState::unknown;
  bool is_in_open_loop = false;
};

// The last times at which the sensors showed each. They count other processes too.
struct CardLoad {
  Ns busy_ns = 0;
  Ns unsaturated_ns = 0;
  Ns memory_traffic_ns = 0;
};

// The last times at which each was kept up for some seconds.
struct HostLoad {
  Ns computed_ns = 0;
  Ns children_computed_ns = 0;
  Ns moved_data_ns = 0;
  std::int64_t children = 0;
  Ns read_since_ns = 0;  // The first of the readings that it takes to show such work.
};

struct GpuProgress {
  Ns seen_ns = 0;  // The end of the last call or work that was traced.
  std::optional<Ns> traced_since_ns;
  // Launches of this burst since the last synchronization, if the last has no record of its work.
  std::int64_t unfinished_launches = 0;
  bool delivers_late = false;  // Its CUPTI keeps records until a buffer is full.
  bool uses_nccl = false;
  Ns longest_kernel_ns = 0;
  Ns mean_kernel_ns = 0;
  Pauses pauses;
};

struct ProcessState {
  int id = 0;
  std::string file;
  std::optional<int> rank;
  std::int64_t job_ranks = 0;  // 0 if no launcher said.
  bool uses_gpu = false;
  bool was_running_before =
      false;               // Before the recording, which then shows none of its first work.
  bool is_worker = false;  // Its parent runs the same program.
  bool has_ended = false;
  Ns at_ns = 0;       // Or when it ended.
  Ns epoch_ns = 0;    // The Unix time of the program's start.
  Ns second_ns = 0;   // Less than a second in tests.
  Ns resumed_ns = 0;  // When it last went on after it was suspended.
  GpuProgress gpu;
  // Recordings of earlier releases have neither.
  std::optional<HostLoad> host;
  std::optional<CardLoad> card;
  std::vector<ThreadState> threads;  // The first drives the GPU. Never empty.
  std::vector<ChildState> children;
};

}  // namespace gpuscope::trace
