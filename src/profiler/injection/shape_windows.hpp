#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "profiler/injection/calls.hpp"
#include "profiler/injection/kineto_stubs.hpp"
#include "profiler/injection/pytorch_probe.hpp"
#include "profiler/injection/record_buffer.hpp"
#include "profiler/injection/shape_schedule.hpp"

namespace gpuscope::injection {

// Opens and closes the windows in which operators are recorded and every launch gets its stack. A
// thread of its own does that, since one within a CUDA call must not wait for the GIL.
class ShapeWindows {
 public:
  struct Hooks {
    bool (*is_tracing)();
    bool (*is_capturing)();
    PytorchProbe::Handlers handlers;  // They lead back to this object.
  };

  ShapeWindows(RecordBuffer& buffer, Calls& calls, const Hooks& hooks);

  void start();

  void on_launch(const Launch& launch);
  // A graph's kernels have operators only as they are captured, so this waits for a window.
  void before_capture();

  // Otherwise CUPTI has to stay attached, or PyTorch's profiler would take it.
  bool is_idle() const { return state_ == State::idle || state_ == State::ended; }
  bool has_ended() const { return state_ == State::ended; }

  // These three write what has been recorded, and only the last allows more windows. Call them
  // without the GIL.
  void finish();
  void give_way();
  void release_records();

  // As the process exits without Python's own shutdown, which may never give up the GIL.
  void finish_or_abandon();
  // PyTorch is then left alone, as its globals are being destroyed.
  void abandon() { is_abandoned_ = true; }

 private:
  enum class State : std::uint8_t { idle, wanted, open, complete, ended };
  using Lock = std::unique_lock<std::mutex>;

  // The thread must not hold its lock while it waits for the GIL.
  void unlocked(Lock& lock, const auto& action);

  void end_thread(Lock& lock);
  void warn_of_profiler();
  void run();
  void serve(Lock& lock);
  bool open_window();
  void keep_open(Lock& lock);
  void close_window();
  void stop_watching();
  bool is_time_to_collect() const;
  void collect();
  void note_pause(Ns from_ns);
  void warn(const std::string& reason);

  RecordBuffer* buffer_;
  Calls* calls_;
  Hooks hooks_;
  PytorchProbe probe_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<State> state_ = State::ended;
  ShapeSchedule schedule_;
  std::vector<std::int64_t> launches_ns_;  // Of the last window, as Unix times.
  Ns next_try_ns_ = 0;
  std::atomic<bool> lists_launches_ = false;  // From before the profiler starts.
  int capture_windows_ = 0;
  bool is_finishing_ = false;
  std::atomic<bool> was_compiling_ = false;
  std::atomic<bool> is_for_capture_ = false;
  bool wants_release_ = false;
  bool has_given_way_in_silence_ = false;
  std::atomic<bool> is_abandoned_ = false;

  // These are the thread's own.
  bool is_pytorch_ = false;
  std::optional<KinetoStubs> stubs_;
  std::optional<Ns> paused_ns_;  // Set while PyTorch holds a window's records.

  std::jthread thread_;
};

}  // namespace gpuscope::injection
