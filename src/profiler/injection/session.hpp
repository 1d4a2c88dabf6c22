#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "profiler/injection/allocations.hpp"
#include "profiler/injection/attachment.hpp"
#include "profiler/injection/calls.hpp"
#include "profiler/injection/graph_captures.hpp"
#include "profiler/injection/graph_launches.hpp"
#include "profiler/injection/schedule.hpp"
#include "profiler/injection/shape_windows.hpp"
#include "profiler/stacks/own/source_path.hpp"

namespace gpuscope::injection {

// One recording of one process: attaches CUPTI for each burst, and takes it away in between, since
// a CUPTI that merely stands by still slows every call. No failure gets past it to the program.
class Session {
 public:
  // The process's latest session, if it has one, which is not destroyed while this exists.
  class Use {
   public:
    Use() : session_((++users(), the_session().load())) {}
    Use(const Use&) = delete;
    Use(Use&&) = delete;
    Use& operator=(const Use&) = delete;
    Use& operator=(Use&&) = delete;
    ~Use() { --users(); }

    explicit operator bool() const { return session_ != nullptr; }
    Session* operator->() const { return session_; }

   private:
    Session* session_;
  };

  // A session lasts until the next, as other threads may call into CUDA until the process is gone.
  // While one records, another only writes that it cannot. With `displaces_profiler`, whatever
  // holds CUPTI is known to have finished.
  static void start(const recording::Settings& settings, bool displaces_profiler = false);

  // Has a late recording end before the program starts PyTorch's profiler, if PyTorch is imported.
  // It waits for the GIL, so call it on a thread of its own.
  static void make_way_for_profiler();

  // Ends a block's recording, and detaches CUPTI. Call it without the GIL.
  static void end_block();

  bool is_tracing() const { return state_ == State::tracing; }

  RecordBuffer& buffer() { return buffer_; }
  // Counts a record against the round's budget.
  void count_record() { ++calls_traced_; }

 private:
  enum class State : std::uint8_t {
    detached,
    quiet,
    tracing,
    leaving,  // The recording is over, and a call of the program's is to detach CUPTI.
    stopped
  };

  explicit Session(const recording::Settings& settings);

  static std::atomic<Session*>& the_session();
  static std::atomic<int>& users();
  // Then CUPTI may be in use, though nothing has subscribed to it.
  static std::atomic<bool>& has_program_profiled();
  static bool retire_earlier();
  static PytorchProbe::Handlers handlers();
  template <auto kFunction>
  static void call_shapes();

  static void on_call(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                      const void* data);
  static void on_buffer_wanted(std::uint8_t** buffer, std::size_t* bytes, std::size_t* records);
  static void on_buffer_filled(CUcontext context, std::uint32_t stream, std::uint8_t* buffer,
                               std::size_t bytes, std::size_t filled_bytes);
  static void give_way();
  static void on_python_exit();
  static void before_kinetos_exit(int status, void* unused);
  static void on_exit(int status, void* unused);
  static void on_allocator_report(const AllocatorReport& report);
  void note_allocation(const Watched& function, const CUpti_CallbackData& call);
  void on_return(const Watched& function, const CUpti_CallbackData& call);
  void on_mark(Role role, CUcontext context);
  void note_work(const Watched& function, const CUpti_CallbackData& call, CallTime time);
  void on_brief_call(const Watched& function, const CUpti_CallbackData& call);
  void note_wait(const Watched& function, const CUpti_CallbackData& call, CallTime time);

  // Runs `action`, and turns its failure into the end of the recording.
  void guarded(const std::function<void()>& action) noexcept;

  void run_ticks();
  bool await_queued_work(CUcontext context);
  void end_now();
  void detach_now();
  void abandon_if_leaving();

  // The rest hold `control_`.
  void tick();
  void begin_round_if_due();
  void begin_burst();
  void end_burst(CUcontext context);
  void attach();
  void look_for_managed_memory();
  bool detach(CUcontext context);
  bool end_tracing();
  void leave(CUcontext context);
  void require_deliveries(std::int64_t most_missing);
  void stop(bool program_runs_on);
  void fail(const std::string& reason);

  bool is_spent(std::int64_t budgets = 1) const;

  RecordBuffer buffer_;
  Calls calls_;
  Allocations allocations_{buffer_};
  GraphCaptures captures_;
  GraphLaunches* graphs_ = &GraphLaunches::of_process();
  ShapeWindows shapes_;
  stacks::SourcePaths paths_{"/proc/self"};
  std::unique_ptr<Attachment> attachment_;  // Set before the first callback.

  std::timed_mutex control_;
  std::atomic<State> state_ = State::detached;
  std::optional<Ns> first_round_ns_;
  Round round_ = kFirstRound;
  int starved_ticks_ = 0;
  int tries_to_leave_ = 0;
  bool has_detached_ = false;
  bool has_failed_ = false;
  bool has_found_managed_memory_ = false;
  std::atomic<bool> has_heard_from_cupti_ = false;  // Of any work, since it was last attached.
  std::atomic<std::int64_t> budget_ = 0;
  std::atomic<std::int64_t> calls_traced_ = 0;
  std::atomic<std::int64_t> work_traced_ = 0;
  std::atomic<std::int64_t> unanswered_launches_ = 0;
  std::atomic<int> threads_in_cupti_ = 0;  // Of the program's, which ask it for a stream's number.
  std::atomic<bool> has_handled_sigterm_ = false;
  std::atomic<bool> has_faulted_ = false;
  std::atomic<CUcontext> context_ = nullptr;  // Of the latest traced call.
  std::atomic<bool> awaits_mark_;

  std::jthread ticks_;
};

}  // namespace gpuscope::injection
