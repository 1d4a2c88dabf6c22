#pragma once

#include <cuda.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <set>
#include <thread>

namespace gpuscope::injection {

// Follows the program's launches of CUDA graphs. A traced graph that is still queued or running as
// the tracing ends fails with "unspecified launch failure", which ends the program.
class GraphLaunches {
 public:
  // A session that could not end the tracing leaves its graphs to the next.
  static GraphLaunches& of_process() {
    // NOLINTNEXTLINE(*-owning-memory,*-avoid-non-const-global-variables): threads outlive statics.
    static GraphLaunches& launches = *new GraphLaunches;
    return launches;
  }

  void enter(CUcontext context) {
    const std::scoped_lock lock(mutex_);
    ++count_;
    ++under_way_;
    launcher_ = std::this_thread::get_id();
    launcher_until_ = Clock::now() + kLongestGap;
    if (context != nullptr) {
      contexts_.insert(context);
    }
  }
  // CUPTI may have been attached in the middle of the call.
  void leave() {
    const std::scoped_lock lock(mutex_);
    under_way_ -= under_way_ > 0 ? 1 : 0;
  }
  // As it may have been detached there.
  void forget_calls() {
    const std::scoped_lock lock(mutex_);
    under_way_ = 0;
  }
  // While the program waits for the recorder, and so launches nothing.
  void forget_launcher() {
    const std::scoped_lock lock(mutex_);
    launcher_until_ = {};
  }
  // Once a session has ended the tracing for good.
  void forget_graphs() {
    const std::scoped_lock lock(mutex_);
    contexts_.clear();
  }

  std::set<CUcontext> contexts() const {
    const std::scoped_lock lock(mutex_);
    return contexts_;
  }
  bool has_any() const {
    const std::scoped_lock lock(mutex_);
    return !contexts_.empty();
  }

  // Then this thread must not end the tracing, as nothing holds that one back meanwhile.
  bool is_another_thread_launching() const {
    const std::scoped_lock lock(mutex_);
    return launcher_ != std::this_thread::get_id() && Clock::now() < launcher_until_;
  }

  // Whether none is in flight once `drain` has waited for each of their contexts.
  bool have_ended(const auto& drain) const {
    std::unique_lock lock(mutex_);
    if (under_way_ > 0) {
      return false;
    }
    const std::int64_t before = count_;
    const std::set<CUcontext> used = contexts_;
    lock.unlock();
    const bool are_drained = std::ranges::all_of(used, drain);
    lock.lock();
    return are_drained && count_ == before;
  }

 private:
  using Clock = std::chrono::steady_clock;
  // A thread that has launched none for longer is taken to have stopped.
  static constexpr std::chrono::seconds kLongestGap{1};

  mutable std::mutex
      mutex_;  // Callbacks take it, so it is never held over a call of CUDA or CUPTI.
  std::set<CUcontext> contexts_;
  std::thread::id launcher_;  // Of the latest.
  Clock::time_point launcher_until_;
  std::int64_t count_ = 0;
  int under_way_ = 0;
};

}  // namespace gpuscope::injection
