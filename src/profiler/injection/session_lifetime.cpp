// How a session begins and ends, and how it meets the process's forks and its exit.

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <stdexcept>
#include <thread>
#include <tuple>

#include "base/os/quiet_thread.hpp"
#include "profiler/injection/own_process.hpp"
#include "profiler/injection/python_api.hpp"
#include "profiler/injection/python_exception.hpp"
#include "profiler/injection/session.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {

using namespace std::chrono_literals;

std::atomic<Session*>& Session::the_session() {
  static std::atomic<Session*> session = nullptr;
  return session;
}

std::atomic<int>& Session::users() {
  static std::atomic<int> count = 0;
  return count;
}

std::atomic<bool>& Session::has_program_profiled() {
  static std::atomic<bool> has = false;
  return has;
}

// A forked child has no session.
template <auto kFunction>
void Session::call_shapes() {
  if (const Use self; self) {
    (self->shapes_.*kFunction)();
  }
}

PytorchProbe::Handlers Session::handlers() {
  return {give_way, call_shapes<&ShapeWindows::release_records>, before_kinetos_exit};
}

void Session::make_way_for_profiler() { PytorchProbe(handlers()).wrap_profiler(); }

Session::Session(const recording::Settings& settings)
    : buffer_(settings),
      calls_(buffer_),
      captures_(buffer_),
      shapes_(buffer_, calls_,
              {.is_tracing = [] { return the_session().load()->is_tracing(); },
               .is_capturing = [] { return the_session().load()->captures_.is_open(); },
               .handlers = handlers()}),
      awaits_mark_(settings.follows_marks) {
  buffer_.note(Kind::process, {buffer_.now_ns(), rank_of_process() + 1, ::getppid(),
                               parent_runs_same_program() ? 1 : 0});
  for (const std::string& name : switches_in_environment()) {
    buffer_.note(Kind::setting, {}, name);
  }
}

// False if it still records.
bool Session::retire_earlier() {
  Session* const earlier = the_session();
  if (earlier == nullptr) {
    return true;
  }
  // One whose watcher has just gone takes a moment to end.
  for (int tries = 0; earlier->state_ < State::leaving || !earlier->shapes_.has_ended(); ++tries) {
    if (tries == 200) {
      return false;
    }
    std::this_thread::sleep_for(10ms);
  }
  // The program is not waiting, so the next session takes the tracing over, and ends it.
  earlier->abandon_if_leaving();
  the_session() = nullptr;
  for (int tries = 0; tries < 2000; ++tries) {
    if (users() == 0) {
      delete earlier;  // NOLINT(cppcoreguidelines-owning-memory): callbacks reach it by a pointer.
      break;
    }
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

void Session::start(const recording::Settings& settings, bool displaces_profiler) {
  static std::mutex starting;
  const bool is_late = settings.start != recording::Start::launched;
  if (!is_late && the_session() != nullptr) {
    return;
  }
  const std::unique_lock alone(starting, std::try_to_lock);
  if (!alone || !retire_earlier()) {
    RecordBuffer refusal(settings);
    refusal.note(Kind::warning, {},
                 "gpuscope is recording this process already; wait until it is done");
    refusal.note(Kind::stop, {refusal.now_ns(), 1});
    refusal.flush();
    return;
  }
  static std::once_flag once;
  std::call_once(once, [] {
    // A forked child has neither the flushing thread nor a usable CUDA, and the locks may be held.
    ::pthread_atfork(nullptr, nullptr, [] { the_session() = nullptr; });
    call_at_python_exit(on_python_exit);
  });
  // A window may miss the collectives by which that would otherwise be known.
  if (is_late && runs_nccl()) {
    Activities::is_entangled() = true;
  }
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): callbacks reach it by a pointer.
  Session* const self = the_session() = new Session(settings);
  const std::scoped_lock first(self->control_);
  self->guarded([&] {
    if (displaces_profiler) {
      self->attachment_ = std::make_unique<Attachment>(self->buffer_);
      has_program_profiled() =
          self->attachment_->displace_finished_profiler() || has_program_profiled();
    } else if (settings.start == recording::Start::attached && has_program_profiled()) {
      throw std::runtime_error("the program has used PyTorch's profiler, which may be running");
    }
    self->tick();
    if (settings.start == recording::Start::attached && self->attachment_) {
      self->attachment_->note_contexts();
    }
    self->shapes_.start();
    self->ticks_ = os::start_quiet_thread([self] { self->run_ticks(); });
  });
  // Handlers run in reverse, so this one precedes CUPTI's own and the driver's.
  std::ignore = ::on_exit(on_exit, nullptr);
}

void Session::run_ticks() {
  is_own_thread() = true;
  while (state_ < State::leaving) {
    std::this_thread::sleep_for(kTick / std::min<std::int64_t>(buffer_.settings().haste, 10));
    const std::scoped_lock lock(control_);
    guarded([&] { tick(); });
  }
}

// What was launched before a window's end is a part of it. But a kernel may hang.
bool Session::await_queued_work(CUcontext context) {
  constexpr int kTries = 50;  // Of 0.2 s.
  std::set<CUcontext> contexts = graphs_->contexts();
  contexts.insert(context);
  const auto drain = [&](CUcontext one) { return attachment_->drain(one); };
  for (int tries = 0; tries < kTries && state_ != State::stopped; ++tries) {
    if (captures_.run_outside([&] { return std::ranges::all_of(contexts, drain); })) {
      return true;
    }
  }
  if (state_ < State::leaving) {
    buffer_.note(Kind::caveat, {},
                 "the GPU had not finished what was launched when the recording ended, so the last "
                 "kernels are missing");
  }
  return false;
}

void Session::end_block() {
  if (const Use self; self && self->buffer_.settings().start == recording::Start::block) {
    self->end_now();
  }
}

// A program that ran before gpuscope came must find CUPTI as it would have.
void Session::give_way() {
  has_program_profiled() = true;
  const Use self;
  if (!self) {
    return;
  }
  self->shapes_.give_way();
  if (self->buffer_.settings().start == recording::Start::launched || is_own_thread()) {
    return;
  }
  if (const std::scoped_lock lock(self->control_); self->state_ < State::leaving) {
    self->guarded([&] {
      self->buffer_.note(Kind::caveat, {},
                         "the recording ended early, as the program started PyTorch's profiler");
    });
  }
  self->end_now();
}

void Session::end_now() {
  CUcontext context = context_;
  if (context == nullptr && attachment_ &&
      attachment_->driver().cuCtxGetCurrent(&context) == CUDA_SUCCESS) {
    context_ = context;
  }
  const bool is_idle = context != nullptr && await_queued_work(context);
  const Ns end_ns = buffer_.now_ns();
  shapes_.finish();
  buffer_.end_by(end_ns);
  if (const std::scoped_lock lock(control_); state_ < State::leaving) {
    guarded([&] { stop(true); });
  }
  if (is_idle) {
    detach_now();
  }
  abandon_if_leaving();
}

void Session::abandon_if_leaving() {
  const std::scoped_lock lock(control_);
  if (state_.exchange(State::stopped) == State::leaving) {
    attachment_->abandon(/*ends_tracing=*/false);
  }
}

// The program may start another profiler next. CUPTI is detached as a call returns, so this makes
// one, on a thread whose current context is no matter to the program.
void Session::detach_now() {
  for (int tries = 0; tries < 70 && state_ == State::leaving; ++tries) {
    graphs_->forget_launcher();
    os::start_quiet_thread([&] {
      const Driver& driver = attachment_->driver();
      if (!captures_.is_recent() && driver.cuCtxSetCurrent(context_) == CUDA_SUCCESS) {
        std::ignore = driver.cuStreamSynchronize(nullptr);
      }
    }).join();
    std::this_thread::sleep_for(state_ == State::leaving ? 10ms : 0ms);
  }
}

// Kineto is PyTorch's profiler. Its destructors crash while it records, and in a forked child they
// wait for ever for a thread of the parent's. So such a child skips the handlers that it inherited,
// as multiprocessing's do.
void Session::before_kinetos_exit(int status, void* /*unused*/) {
  if (the_session() == nullptr) {
    std::ignore = std::fflush(nullptr);
    ::_exit(status);
  }
  without_gil(call_shapes<&ShapeWindows::finish_or_abandon>);
}

void Session::on_exit(int status, void* /*unused*/) {
  const Use self;
  if (!self) {
    return;
  }
  self->shapes_.abandon();
  if (const std::unique_lock lock(self->control_, 2s); lock) {
    self->guarded([&] { self->stop(false); });
    // Even after a failure, since the driver is about to go.
    self->state_ = State::stopped;
  }
  // A shell may hide it. It counts after the window too, as the command's own status does.
  if (const auto low_byte = static_cast<std::uint8_t>(status);
      low_byte != 0 && self->buffer_.settings().start == recording::Start::launched) {
    try {
      self->buffer_.note(Kind::exit,
                         {low_byte, self->has_handled_sigterm_ || handles_sigterm() ? 1 : 0});
      self->buffer_.flush();
    } catch (const std::exception&) {
      // The recording is full or gone, which is no matter for the program's output.
      self->has_faulted_ = true;
    }
  }
}

void Session::on_python_exit() {
  const Use self;
  if (!self) {
    return;
  }
  // No thread may ask for the GIL once Python is finalizing.
  without_gil(PytorchProbe::end_wrapping);
  without_gil(call_shapes<&ShapeWindows::finish>);
  const std::optional<Uncaught> uncaught = uncaught_exception(self->paths_);
  // Written at once, since a failed job may hang or abort before its process exits.
  if (uncaught && self->buffer_.now_ns() < self->buffer_.end_ns()) {
    self->buffer_.note(Kind::exception, {}, uncaught->words);
    if (const std::optional<MemoryError>& error = uncaught->memory_error) {
      self->buffer_.note(Kind::out_of_memory, {error->requested_bytes, error->allowed_bytes});
    }
  }
  // Python's tear-down is no part of the run.
  self->allocations_.finish();
  self->buffer_.flush();
}

}  // namespace gpuscope::injection
