#include "profiler/injection/session.hpp"

#include <unistd.h>

#include <cstdio>
#include <utility>

#include "profiler/injection/managed_memory.hpp"
#include "profiler/injection/own_process.hpp"
#include "profiler/injection/python_api.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {

void Session::guarded(const std::function<void()>& action) noexcept {
  try {
    try {
      action();
    } catch (const std::exception& error) {
      fail(error.what());
    }
  } catch (const std::exception& error) {
    // The file cannot take the warning either.
    ::dprintf(STDERR_FILENO, "gpuscope: warning: %s\n", error.what());
  }
}

// A graph is one call and many kernels.
bool Session::is_spent(std::int64_t budgets) const {
  return std::max<std::int64_t>(calls_traced_, work_traced_) / budgets >= budget_;
}

void Session::tick() {
  if (state_ >= State::leaving) {
    return;
  }
  // Python takes its handlers away before it exits.
  has_handled_sigterm_ = has_handled_sigterm_ || handles_sigterm();
  if (has_faulted_) {
    throw std::runtime_error("the recorder ran out of memory");
  }
  // Another library may have started CUDA before PyTorch was imported.
  if (!is_own_thread() || python().is_running()) {
    allocations_.look_for_pytorch(on_allocator_report);
  }
  allocations_.tick();
  if (state_ != State::detached) {
    if (attachment_->cupti().is_fragile()) {
      attachment_->activities().read_clock();
    } else {
      attachment_->flush(0);
    }
    attachment_->activities().fit_buffers_to_pace();
    starved_ticks_ = unanswered_launches_ > 0 ? starved_ticks_ + 1 : 0;
    // More than can be queued, for longer than a flush takes.
    if (starved_ticks_ > 30) {
      require_deliveries(5000);
    }
  }
  if (const recording::Settings& settings = buffer_.settings();
      settings.start != recording::Start::launched && !recording::is_still_wanted(settings)) {
    // In time for the last window's operators.
    buffer_.end_by(buffer_.now_ns() + 1000 * kMillisecond);
  }
  if (const Ns late_ns = buffer_.now_ns() - buffer_.end_ns(); late_ns >= 0) {
    // A mark comes unannounced, with a window's operators still to be read.
    if (!buffer_.settings().follows_marks || shapes_.has_ended() || late_ns > 2500 * kMillisecond) {
      stop(true);
    }
  } else if (!awaits_mark_) {
    begin_round_if_due();
  } else if (state_ == State::detached) {
    attach();
    state_ = State::quiet;
    attachment_->watch_calls(false);
  }
  if (attachment_) {
    attachment_->activities().describe_devices(attachment_->driver());
  }
  buffer_.flush();
}

void Session::begin_round_if_due() {
  const recording::Settings& settings = buffer_.settings();
  const Ns now_ns = buffer_.now_ns();
  if (now_ns < settings.from_ns ||
      (first_round_ns_ && (now_ns - *first_round_ns_) * settings.haste < round_.end_ns)) {
    return;
  }
  round_ = first_round_ns_ ? round_after(round_) : kFirstRound;
  first_round_ns_ = first_round_ns_.value_or(now_ns);
  calls_traced_ = work_traced_ = 0;
  budget_ = settings.full ? INT64_MAX : round_.launches / settings.haste;
  if (state_ != State::tracing) {
    begin_burst();
    look_for_managed_memory();
  }
}

void Session::attach() {
  if (!attachment_) {
    attachment_ = std::make_unique<Attachment>(buffer_);
  }
  has_heard_from_cupti_ = false;
  graphs_->forget_calls();
  attachment_->attach({on_call, on_buffer_wanted, on_buffer_filled});
}

// Within a burst its allocation is a call like any other. The one burst that the program's own
// thread begins has nothing before it, as the driver is then starting.
void Session::look_for_managed_memory() {
  if (is_own_thread() && !has_found_managed_memory_ &&
      holds_managed_memory(attachment_->driver())) {
    has_found_managed_memory_ = true;
    buffer_.note(Kind::managed, {});
  }
}

void Session::begin_burst() {
  if (state_ == State::detached) {
    attach();
    allocations_.forget_released_blocks(attachment_->driver());
  }
  buffer_.note(Kind::begin, {buffer_.now_ns()});
  attachment_->activities().resume();
  state_ = State::quiet;
  attachment_->watch_calls(true);
  attachment_->trace_work(true);
  state_ = State::tracing;
}

// False if that is not safe now. A GPU that stays busy hides what a quiet CUPTI costs.
bool Session::detach(CUcontext context) {
  if (!attachment_->cupti().can_detach() || Activities::is_entangled() || context == nullptr) {
    return false;
  }
  const auto drain = [&](CUcontext one) {
    return captures_.run_between([&] { return attachment_->drain(one); });
  };
  if (!drain(context) || !graphs_->have_ended(drain) || threads_in_cupti_ > 0 ||
      !shapes_.is_idle()) {
    return false;
  }
  attachment_->flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  require_deliveries(16);
  // One may have begun during the flush.
  if (graphs_->is_another_thread_launching()) {
    return false;
  }
  state_ = State::detached;
  has_detached_ = true;
  attachment_->detach();
  return true;
}

// Only on a thread that would launch the next graph. If it fails, the tracing goes on, and its
// records are left out as those of a pause.
bool Session::end_tracing() {
  if (!graphs_->have_ended([&](CUcontext context) {
        return captures_.run_outside([&] { return attachment_->drain(context); });
      })) {
    return false;
  }
  attachment_->trace_work(false);
  return true;
}

void Session::end_burst(CUcontext context) {
  if (graphs_->is_another_thread_launching() ||
      ((captures_.is_recent() || !shapes_.is_idle()) && !is_spent(2))) {
    return;
  }
  state_ = State::quiet;
  attachment_->activities().pause();
  buffer_.note(Kind::end, {buffer_.now_ns()});
  // A CUPTI that was detached would miss the mark that ends the recording.
  if (!buffer_.settings().follows_marks && !allocations_.is_growing_by_calls() && detach(context)) {
    allocations_.forget_young_blocks();
  } else {
    attachment_->watch_calls(false);
    end_tracing();
  }
  unanswered_launches_ = 0;
}

void Session::leave(CUcontext context) {
  // A long queue shortens with each try, as the program is held up meanwhile.
  constexpr int kMostTries = 25;
  if (graphs_->is_another_thread_launching() || captures_.is_recent() || !shapes_.is_idle()) {
    return;
  }
  // Detaching takes the last records, which may be just what has failed.
  const bool is_detached = !has_failed_ && detach(context);
  if (is_detached || end_tracing()) {
    graphs_->forget_graphs();
  } else if (++tries_to_leave_ < kMostTries) {
    return;
  }
  if (!is_detached) {
    attachment_->unsubscribe();
  }
  state_ = State::stopped;
}

// A profiler within the program takes the records by lending buffers of its own. A later attachment
// that gives none from its start has merely failed, as one may while many threads launch.
void Session::require_deliveries(std::int64_t most_missing) {
  if (unanswered_launches_ > most_missing && (has_heard_from_cupti_ || !has_detached_)) {
    // CUPTI is that one's now, and is left as it is.
    state_ = State::detached;
    throw std::runtime_error(
        "another profiler within the program has taken CUPTI's records; run without it");
  }
}

void Session::stop(bool program_runs_on) {
  if (state_ >= State::leaving) {
    state_ = State::stopped;
    return;
  }
  const Ns now_ns = std::min(buffer_.now_ns(), buffer_.end_ns());
  allocations_.finish();
  const bool is_attached = state_ != State::detached;
  if (is_attached) {
    state_ = State::quiet;
    attachment_->flush(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    require_deliveries(16);
    unanswered_launches_ = 0;
    attachment_->activities().pause();
    // This may be the recorder's thread, so graphs are left to the program's next call.
    if (!graphs_->has_any()) {
      attachment_->trace_work(false);
    }
    attachment_->watch_calls(program_runs_on);
  }
  state_ = is_attached && program_runs_on ? State::leaving : State::stopped;
  if (attachment_) {
    attachment_->activities().describe_devices(attachment_->driver());
  }
  buffer_.note(Kind::stop, {now_ns});
  buffer_.flush();
}

// The state comes first, as all that writes may throw.
void Session::fail(const std::string& reason) {
  const State was = state_;
  const bool is_attached = was != State::detached && was != State::stopped;
  const bool is_first = !std::exchange(has_failed_, true);
  if (is_attached && is_first && graphs_->has_any()) {
    state_ = State::leaving;
  } else {
    state_ = State::stopped;
    if (attachment_) {
      attachment_->abandon(is_attached && was != State::leaving && !graphs_->has_any());
    }
  }
  allocations_.finish();
  buffer_.note(Kind::warning, {}, reason);
  buffer_.note(Kind::stop, {buffer_.now_ns(), 1});
  buffer_.flush();
}

}  // namespace gpuscope::injection
