#include "profiler/injection/shape_windows.hpp"

#include <algorithm>
#include <chrono>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/on_exit.hpp"
#include "base/os/quiet_thread.hpp"
#include "profiler/injection/matmul_log.hpp"
#include "profiler/injection/threads.hpp"
#include "profiler/injection/view_stacks.hpp"

namespace gpuscope::injection {
namespace {

constexpr std::chrono::milliseconds kWindowPoll{50};
// A window ends so long before the recording does, to be written before --stop ends the program.
constexpr Ns kTimeToWriteNs = 500 * kMillisecond;

// Of the process, since an operator may outlast a whole recording too.
std::atomic<bool>& may_probe() {
  static std::atomic<bool> is_safe = true;
  return is_safe;
}

}  // namespace

void ShapeWindows::unlocked(Lock& lock, const auto& action) {
  if (!is_abandoned_) {
    lock.unlock();
    const OnExit again([&] { lock.lock(); });
    action();
  }
}

ShapeWindows::ShapeWindows(RecordBuffer& buffer, Calls& calls, const Hooks& hooks)
    : buffer_(&buffer), calls_(&calls), hooks_(hooks), probe_(hooks.handlers) {}

void ShapeWindows::start() {
  if (buffer_->settings().shapes) {
    const std::scoped_lock lock(mutex_);
    thread_ = os::start_quiet_thread([this] { run(); });
    state_ = State::idle;
  }
}

void ShapeWindows::on_launch(const Launch& launch) {
  const std::scoped_lock lock(mutex_);
  if (lists_launches_) {
    launches_ns_.push_back(buffer_->settings().origin_ns + launch.at_ns);
  }
  if (state_ == State::idle) {
    if (launch.function != 0 && schedule_.wants_window(launch) && launch.at_ns >= next_try_ns_) {
      state_ = State::wanted;
      changed_.notify_all();
    }
  } else if (state_ == State::open || state_ == State::complete) {
    if (schedule_.is_complete_with(launch) && !hooks_.is_capturing()) {
      state_ = State::complete;
      changed_.notify_all();
    }
  } else if (has_given_way_in_silence_ && launch.function != 0 && schedule_.wants_window(launch)) {
    warn_of_profiler();
  }
}

void ShapeWindows::before_capture() {
  // A server may capture hundreds.
  constexpr int kMostCaptureWindows = 8;
  Lock lock(mutex_);
  const auto await = [&](State passing) {
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return state_ != passing; });
  };
  if (has_given_way_in_silence_) {
    warn_of_profiler();
  }
  // A try that is under way may come to nothing.
  await(State::wanted);
  await(State::complete);
  if (state_ == State::idle && capture_windows_++ < kMostCaptureWindows) {
    was_compiling_ = false;
    is_for_capture_ = true;
    state_ = State::wanted;
    changed_.notify_all();
  }
  await(State::wanted);
}

void ShapeWindows::finish() {
  Lock lock(mutex_);
  end_thread(lock);
}

void ShapeWindows::finish_or_abandon() {
  Lock lock(mutex_);
  is_finishing_ = true;
  changed_.notify_all();
  changed_.wait_for(lock, std::chrono::seconds(5),
                    [&] { return state_ == State::ended || is_own_thread(); });
  abandon();
}

// Nothing is amiss until a window is wanted.
void ShapeWindows::give_way() {
  Lock lock(mutex_);
  const State was = state_;
  end_thread(lock);
  if (was == State::wanted || was == State::open) {
    warn_of_profiler();
  } else if (was != State::ended) {
    has_given_way_in_silence_ = true;
  }
}

void ShapeWindows::release_records() {
  Lock lock(mutex_);
  wants_release_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return !wants_release_ || state_ == State::ended || is_own_thread(); });
}

// Python's collector may run the program's finalizers on the thread itself.
void ShapeWindows::end_thread(Lock& lock) {
  is_finishing_ = true;
  changed_.notify_all();
  changed_.wait(lock, [&] { return state_ == State::ended || is_own_thread(); });
}

void ShapeWindows::warn_of_profiler() {
  has_given_way_in_silence_ = false;
  buffer_->note(Kind::no_shapes, {}, "the program runs PyTorch's profiler itself");
}

void ShapeWindows::run() {
  is_own_thread() = true;
  Lock lock(mutex_);
  try {
    serve(lock);
  } catch (const std::exception& error) {
    unlocked(lock, [&] { warn(error.what()); });
  }
  stubs_.reset();
  state_ = State::ended;
  changed_.notify_all();
}

void ShapeWindows::serve(Lock& lock) {
  Ns retry_ns = 0;
  while (!is_finishing_ && buffer_->now_ns() < buffer_->end_ns()) {
    if (wants_release_) {
      unlocked(lock, [&] { collect(); });
      wants_release_ = false;
      changed_.notify_all();
    } else if (state_ == State::wanted) {
      bool has_opened = false;
      unlocked(lock, [&] { has_opened = open_window(); });
      if (has_opened) {
        keep_open(lock);
        unlocked(lock, [&] { close_window(); });
      }
      // A program with nothing to read is asked ever less often, and one that compiles is watched.
      retry_ns = has_opened ? 0
                            : std::clamp<Ns>(is_pytorch_ ? 0 : 2 * retry_ns, 10 * kMillisecond,
                                             1000 * kMillisecond);
      next_try_ns_ = buffer_->now_ns() + retry_ns;
      state_ = State::idle;
      changed_.notify_all();
    } else if (is_time_to_collect()) {
      unlocked(lock, [&] { collect(); });
    } else {
      const std::chrono::nanoseconds left(buffer_->end_ns() - buffer_->now_ns());
      changed_.wait_for(lock, std::min<std::chrono::nanoseconds>(4 * kWindowPoll, left));
    }
  }
  unlocked(lock, [&] { collect(); });
}

bool ShapeWindows::open_window() {
  const Ns from_ns = buffer_->now_ns();
  if (from_ns + kTimeToWriteNs >= buffer_->end_ns()) {
    return false;
  }
  const PytorchProbe::Answer answer = probe_.check(is_for_capture_.exchange(false));
  is_pytorch_ = answer != PytorchProbe::Answer::no_pytorch;
  // An autotuner rests for a moment between two kernels.
  const bool is_compiling = answer == PytorchProbe::Answer::compiling;
  if (was_compiling_.exchange(is_compiling) || is_compiling || !hooks_.is_tracing()) {
    return false;
  }
  if (!is_pytorch_ && !start_matmul_log(*buffer_)) {
    return false;
  }
  collect();
  if (!may_probe()) {
    throw std::runtime_error("an operator outlasted an earlier look at them");
  }
  // In a program that gpuscope started, Kineto is to find CUPTI taken, and so leave it alone.
  if (is_pytorch_ && !stubs_ && buffer_->settings().start != recording::Start::launched) {
    stubs_.emplace();
  }
  buffer_->note(Kind::shapes_begin, {from_ns});
  calls_->take_every_stack(true);
  lists_launches_ = true;
  if (is_pytorch_) {
    if (probe_.start()) {
      start_view_stacks(*calls_);
    }
    buffer_->note(Kind::shapes_pause, {from_ns, buffer_->now_ns()});
  }
  return true;
}

void ShapeWindows::keep_open(Lock& lock) {
  schedule_.open(buffer_->now_ns());
  state_ = State::open;
  changed_.notify_all();
  const auto is_over = [&] {
    const Ns now_ns = buffer_->now_ns();
    return state_ == State::complete || is_finishing_ || wants_release_ || !hooks_.is_tracing() ||
           now_ns + kTimeToWriteNs >= buffer_->end_ns() ||
           (schedule_.is_overdue(now_ns) && !hooks_.is_capturing());
  };
  for (std::size_t launches = 0; !changed_.wait_for(lock, kWindowPoll, is_over);) {
    bool is_compiling = false;
    if (is_pytorch_ && std::exchange(launches, launches_ns_.size()) == launches_ns_.size()) {
      unlocked(lock, [&] { is_compiling = probe_.check() == PytorchProbe::Answer::compiling; });
    }
    if (is_compiling) {
      was_compiling_ = true;
      break;
    }
  }
  state_ = State::complete;
  // About what recording an operator adds to its launch.
  constexpr Ns kCostOfALaunchNs = 10'000;
  schedule_.charge(kCostOfALaunchNs * std::ssize(launches_ns_));
}

void ShapeWindows::close_window() {
  // First, since a launch that is in the window has to have its operator.
  const Ns from_ns = buffer_->now_ns();
  buffer_->note(Kind::shapes_end, {from_ns});
  if (is_pytorch_) {
    probe_.pause();
    paused_ns_ = buffer_->now_ns();
  }
  stop_watching();
  const std::vector<std::string> frames = calls_->take_frames();
  if (is_pytorch_) {
    const PytorchProbe::Description described = probe_.describe(frames);
    buffer_->note(Kind::operators, {}, described.settings);
    for (const std::string& symbol : described.symbols) {
      buffer_->note(Kind::symbol, {}, symbol);
    }
    note_pause(from_ns);
  }
}

void ShapeWindows::stop_watching() {
  stop_matmul_log();
  stop_view_stacks();
  calls_->take_every_stack(false);
  lists_launches_ = false;
}

void ShapeWindows::note_pause(Ns from_ns) {
  const Ns to_ns = buffer_->now_ns();
  buffer_->note(Kind::shapes_pause, {from_ns, to_ns});
  const std::scoped_lock lock(mutex_);
  schedule_.charge(to_ns - from_ns);
}

// Collecting holds the GIL for tenths of a second, which a short program pays only as it exits.
bool ShapeWindows::is_time_to_collect() const {
  constexpr Ns kLaterNs = 5000 * kMillisecond;
  const Ns now_ns = buffer_->now_ns();
  const recording::Settings& settings = buffer_->settings();
  return paused_ns_ &&
         (now_ns + 2 * kTimeToWriteNs >= buffer_->end_ns() ||
          (schedule_.is_repeating() && now_ns - *paused_ns_ >= kLaterNs / settings.haste));
}

void ShapeWindows::collect() {
  std::vector<std::int64_t> launches_ns;
  {
    const std::scoped_lock lock(mutex_);
    launches_ns = std::exchange(launches_ns_, {});
  }
  const std::optional<Ns> paused_ns = std::exchange(paused_ns_, std::nullopt);
  if (!paused_ns) {
    return;
  }
  // Another thread may have been entering an operator as the profiler paused.
  std::this_thread::sleep_for(
      std::chrono::nanoseconds(*paused_ns + 20 * kMillisecond - buffer_->now_ns()));
  const Ns from_ns = buffer_->now_ns();
  const PytorchProbe::Findings found = probe_.collect(buffer_->settings().origin_ns, launches_ns);
  may_probe() = found.may_start_again;
  note_pause(from_ns);
  buffer_->note(Kind::operators, {}, found.operators);
}

void ShapeWindows::warn(const std::string& reason) {
  stop_watching();
  buffer_->note(Kind::shapes_end, {buffer_->now_ns()});
  buffer_->note(Kind::no_shapes, {}, reason);
}

}  // namespace gpuscope::injection
