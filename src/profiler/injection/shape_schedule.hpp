#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

namespace gpuscope::injection {

struct Launch {
  std::int64_t at_ns = 0;
  std::uint64_t function = 0;
  std::uint64_t blocks = 0;
  std::uint64_t threads = 0;
  std::int64_t stack = 0;  // 0 if it has none, or none was taken.
  bool is_graph = false;   // It has no function then, like a copy.
};

// When to record operators and their shapes. That slows a program, so it is done in short windows:
// one opens when kernels repeat that no window has had, and closes once the program has come round
// to the same lines again. Most windows therefore fall into the first steps.
class ShapeSchedule {
 public:
  // Outside a window: whether one should open now.
  bool wants_window(const Launch& launch);
  void open(std::int64_t now_ns);
  // Within one: whether it has seen enough.
  bool is_complete_with(const Launch& launch);
  // A program may also stop launching.
  bool is_overdue(std::int64_t now_ns) const;
  // `cost_ns` is time that a window took from the program.
  void charge(std::int64_t cost_ns) { cost_ns_ += cost_ns; }

  // Whether the program has left the call that it was in during the last window, and has since
  // repeated as much as that window held.
  bool is_repeating() const { return has_moved_on_ && known_since_ >= launches_; }

 private:
  struct Sightings {
    std::int64_t last_ns = 0;
    int count = 0;
    bool is_covered = false;
  };

  // Of a kernel after the one before it, and of the same with its grid.
  struct Entries {
    Sightings* kernel;
    Sightings* sized;
  };
  Entries look_up(const Launch& launch);
  bool only_replays_graphs(const Launch& graph);
  bool has_come_round(const Launch& launch) const;

  std::unordered_map<std::uint64_t, Sightings> seen_;
  std::uint64_t last_function_ = 0;
  double new_share_ = 1;  // Of the last few dozen launches.
  std::int64_t first_ns_ = -1;
  std::int64_t cost_ns_ = 0;
  int windows_ = 0;
  std::int64_t new_repeats_ = 0;
  std::int64_t known_since_ = 0;
  std::int64_t period_ns_ = 0;  // Of the kernel that asked for the window.
  bool has_moved_on_ = true;

  // Of the last window.
  std::unordered_set<std::int64_t> stacks_;
  std::int64_t last_stack_ = 0;
  std::int64_t opened_ns_ = 0;
  std::int64_t launches_ = 0;
  std::int64_t last_kernel_ns_ = 0;
  int graphs_since_kernel_ = 0;
  std::int64_t news_ns_ = 0;
  std::int64_t launches_to_news_ = 0;
  std::int64_t news_stack_ = 0;
  bool has_gone_backward_ = false;  // Since the last new stack.
};

}  // namespace gpuscope::injection
