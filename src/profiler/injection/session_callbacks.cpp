// What a session does as CUPTI calls it, mostly on the program's own threads.

#include <cerrno>
#include <chrono>
#include <span>

#include "base/on_exit.hpp"
#include "profiler/injection/session.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {
namespace {

bool has_succeeded(const CUpti_CallbackData& call) {
  return *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
}

}  // namespace

void Session::on_call(void* /*self*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id,
                      const void* data) {
  const Use self;
  if (!self || is_own_thread()) {
    return;
  }
  const Watched* const function = self->attachment_ ? self->attachment_->watched(id) : nullptr;
  if (function == nullptr) {
    return;
  }
  const Role role = function->role.value_or(Role::other);
  const auto& call = *static_cast<const CUpti_CallbackData*>(data);
  const int saved_errno = errno;
  try {
    if (function->launches_graph) {
      call.callbackSite == CUPTI_API_EXIT ? self->graphs_->leave()
                                          : self->graphs_->enter(call.context);
    }
    if (role == Role::poll || role == Role::orders_streams) {
      if (call.callbackSite == CUPTI_API_EXIT && self->state_ == State::tracing) {
        self->on_brief_call(*function, call);
      }
    } else if (role >= Role::starts_profiling) {
      if (call.callbackSite == CUPTI_API_EXIT && self->buffer_.settings().follows_marks) {
        self->on_mark(role, call.context);
      }
    } else if (call.callbackSite == CUPTI_API_EXIT) {
      self->note_allocation(*function, call);
      self->on_return(*function, call);
    } else if (role == Role::begins_capture) {
      self->captures_.announce();
      if (self->state_ == State::tracing) {
        self->shapes_.before_capture();
      }
    } else if (self->state_ == State::tracing) {
      self->calls_.enter(role, call);
    }
  } catch (const std::exception&) {
    self->has_faulted_ = true;
  }
  errno = saved_errno;
}

void Session::on_allocator_report(const AllocatorReport& report) {
  if (const Use self; self) {
    const int saved_errno = errno;
    try {
      self->allocations_.on_pytorch(report);
    } catch (const std::exception&) {
      self->has_faulted_ = true;
    }
    errno = saved_errno;
  }
}

// Within a capture, an allocation is only a node of the graph.
void Session::note_allocation(const Watched& function, const CUpti_CallbackData& call) {
  const bool has_failed =
      *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_ERROR_OUT_OF_MEMORY;
  if (function.read_allocation != nullptr && (has_failed || has_succeeded(call)) &&
      !captures_.is_open()) {
    if (const auto read = function.read_allocation(call.functionParams, has_failed)) {
      allocations_.on_driver(*read, attachment_->driver());
    }
  }
}

// These are never held up to detach CUPTI, and a poll that ends no wait costs no budget.
void Session::on_brief_call(const Watched& function, const CUpti_CallbackData& call) {
  std::optional<CallTime> time;
  if (function.role == Role::poll) {
    time = calls_.poll(call);
  } else if (!is_spent(2)) {
    // Only another kind of call can end the burst, and a program may make none for long.
    time = CallTime{buffer_.now_ns()};
  }
  if (time) {
    count_record();
    note_wait(function, call, *time);
  }
}

void Session::note_wait(const Watched& function, const CUpti_CallbackData& call, CallTime time) {
  if (!function.wait || !has_succeeded(call)) {
    return;
  }
  // Either this thread sees that the burst is over, or the one that would detach sees the count.
  ++threads_in_cupti_;
  const OnExit done([&] { --threads_in_cupti_; });
  if (state_ == State::tracing) {
    record_wait(*function.wait, call, time, captures_.is_open(), attachment_->cupti(), buffer_);
  }
}

// As Nsight Systems does by default, it follows the first pair of marks alone.
void Session::on_mark(Role role, CUcontext context) {
  if (role == Role::stops_profiling && !awaits_mark_ && state_ < State::leaving &&
      buffer_.end_ns() == INT64_MAX) {
    await_queued_work(context);
  }
  const std::unique_lock lock(control_, std::chrono::seconds(2));
  if (!lock || state_ >= State::leaving || awaits_mark_ != (role == Role::starts_profiling)) {
    return;
  }
  guarded([&] {
    if (awaits_mark_.exchange(false)) {
      buffer_.note(Kind::marked, {buffer_.now_ns()});
      begin_round_if_due();
      buffer_.flush();
    } else {
      // The session stops at a tick, once the last window's operators have been written.
      const Ns now_ns = buffer_.now_ns();
      if (state_.exchange(State::quiet) == State::tracing) {
        attachment_->activities().pause();
        buffer_.note(Kind::end, {now_ns});
      }
      buffer_.end_by(now_ns);
    }
  });
}

void Session::note_work(const Watched& function, const CUpti_CallbackData& call, CallTime time) {
  if (!has_succeeded(call)) {
    return;
  }
  Launch launch =
      function.read_launch != nullptr ? function.read_launch(call.functionParams) : Launch{};
  launch.at_ns = time.start_ns + time.length_ns / 2;
  launch.stack = time.stack;
  launch.is_graph = function.launches_graph;
  shapes_.on_launch(launch);
  if (launch.function != 0 && captures_.is_open()) {
    buffer_.note(Kind::captured, {RecordBuffer::correlation(call.correlationId),
                                  static_cast<std::int64_t>(launch.blocks),
                                  static_cast<std::int64_t>(launch.threads)});
  }
}

void Session::on_return(const Watched& function, const CUpti_CallbackData& call) {
  const Role role = function.role.value_or(Role::other);
  const bool succeeded = has_succeeded(call);
  if (role == Role::begins_capture) {
    if (succeeded) {
      captures_.begin();
      buffer_.note(Kind::capture, {buffer_.now_ns()});
    }
  } else if (role == Role::ends_capture) {
    captures_.end();
  } else if (state_ == State::leaving) {
    if (const std::unique_lock lock(control_, std::try_to_lock); lock && state_ == State::leaving) {
      guarded([&] { leave(call.context); });
    }
  } else if (state_ == State::tracing) {
    context_.store(call.context != nullptr ? call.context : context_.load(),
                   std::memory_order_relaxed);
    if (const std::optional<CallTime> time = calls_.leave(role, call)) {
      note_wait(function, call, *time);
      note_work(function, call, *time);
    }
    count_record();
    if (role == Role::launch && succeeded && !captures_.is_open()) {
      ++unanswered_launches_;
    }
    // CUPTI can be detached only as a call returns.
    if (is_spent()) {
      if (const std::unique_lock lock(control_, std::try_to_lock);
          lock && state_ == State::tracing && is_spent()) {
        guarded([&] { end_burst(call.context); });
      }
    }
  }
}

void Session::on_buffer_wanted(std::uint8_t** buffer, std::size_t* bytes, std::size_t* records) {
  std::span<std::uint8_t> lent;
  if (const Use self; self && self->attachment_) {
    try {
      lent = self->attachment_->activities().lend();
    } catch (const std::exception&) {
      self->has_faulted_ = true;
    }
  }
  *buffer = lent.data();
  *bytes = lent.size();
  *records = 0;
}

void Session::on_buffer_filled(CUcontext /*context*/, std::uint32_t /*stream*/,
                               std::uint8_t* buffer, std::size_t bytes, std::size_t filled_bytes) {
  if (const Use self; self && self->attachment_) {
    try {
      const std::size_t dropped = self->attachment_->activities().take_dropped();
      // Each attachment begins by dropping a record or two, before the steps that count.
      self->buffer_.count_dropped(self->has_heard_from_cupti_ ? dropped : 0);
      if (const std::int64_t work =
              self->attachment_->activities().take_back({buffer, bytes}, filled_bytes)) {
        self->has_heard_from_cupti_ = true;
        self->work_traced_ += work;
        self->unanswered_launches_ = 0;
      }
    } catch (const std::exception&) {
      self->has_faulted_ = true;
    }
  }
}

}  // namespace gpuscope::injection
