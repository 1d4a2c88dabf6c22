#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "base/on_exit.hpp"
#include "profiler/injection/record_buffer.hpp"

namespace gpuscope::injection {

// Follows the program's captures of CUDA graphs, which a wait for the GPU would spoil.
class GraphCaptures {
 public:
  explicit GraphCaptures(const RecordBuffer& clock) : clock_(&clock) {}

  // Before the call that begins one. It waits for run_between() to end.
  void announce() {
    last_ns_ = clock_->now_ns();
    is_announced_ = true;
    // Either this thread sees the flag, or the one that set it sees the time.
    while (is_held_off_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  void begin() { ++open_; }
  void end() {
    open_ -= open_ > 0 ? 1 : 0;
    is_announced_ = false;
    last_ns_ = clock_->now_ns();
  }

  bool is_open() const { return open_ > 0; }
  // A program that has just made one may make more.
  bool is_recent() const { return is_open() || clock_->now_ns() - last_ns_ < 500 * kMillisecond; }

  // True if `action` ran and succeeded, with no capture near it.
  bool run_between(const auto& action) {
    is_held_off_ = true;
    const OnExit done([&] { is_held_off_ = false; });
    return !is_recent() && action() && !is_recent();
  }

  // The same, but right after a capture too.
  bool run_outside(const auto& action) {
    is_held_off_ = true;
    const OnExit done([&] { is_held_off_ = false; });
    return !is_open() && !(is_announced_ && is_recent()) && action();
  }

 private:
  const RecordBuffer* clock_;
  std::atomic<int> open_ = 0;
  std::atomic<Ns> last_ns_ = INT64_MIN / 2;
  std::atomic<bool> is_announced_ = false;
  std::atomic<bool> is_held_off_ = false;
};

}  // namespace gpuscope::injection
