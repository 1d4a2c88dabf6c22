#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "profiler/injection/activities.hpp"
#include "profiler/injection/allocation_calls.hpp"
#include "profiler/injection/calls.hpp"
#include "profiler/injection/driver.hpp"
#include "profiler/injection/launch_arguments.hpp"
#include "profiler/injection/record_buffer.hpp"
#include "profiler/injection/waits.hpp"

namespace gpuscope::injection {

// How often records are written.
inline constexpr std::chrono::milliseconds kTick{100};

// What the recorder wants of one of the driver's functions.
struct Watched {
  std::optional<Role> role;
  std::optional<WaitFunction> wait;
  LaunchReader read_launch = nullptr;  // For a function that launches one kernel.
  AllocationReader read_allocation = nullptr;
  bool launches_graph = false;
};

// CUPTI, attached to this process or not: which calls and which work it reports. The Session
// decides when. Failures throw std::runtime_error.
class Attachment {
 public:
  struct Callbacks {
    CUpti_CallbackFunc on_call;
    CUpti_BuffersCallbackRequestFunc on_buffer_wanted;
    CUpti_BuffersCallbackCompleteFunc on_buffer_filled;
  };

  // Loads CUPTI, and leaves it detached.
  explicit Attachment(RecordBuffer& buffer);

  const Driver& driver() const { return driver_; }
  const Cupti& cupti() const { return cupti_; }
  Activities& activities() { return activities_; }
  // Null for an id that CUPTI cannot have given.
  const Watched* watched(CUpti_CallbackId id) const {
    return id < functions_.size() ? &functions_[id] : nullptr;
  }

  void attach(const Callbacks& callbacks);
  // PyTorch's profiler keeps its place when it has finished, and can start again without it. False
  // if CUPTI was free.
  bool displace_finished_profiler() const;

  // A job that waits for a kernel does no work by which its card would be known.
  void note_contexts() const;
  // Graphs, allocations and the program's marks are watched in either case.
  void watch_calls(bool everything);
  void trace_work(bool on) const;
  void flush(std::uint32_t flags);
  // Whether the GPU ran dry soon. A context that has been destroyed has no work.
  bool drain(CUcontext context) const;
  // Only as a call returns.
  void detach();
  void unsubscribe();
  // It only spares the program some time, and so reports no failure.
  void abandon(bool ends_tracing);

 private:
  RecordBuffer* buffer_;
  Driver driver_;
  Cupti cupti_;
  Activities activities_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::vector<Watched> functions_;  // By callback id.
};

}  // namespace gpuscope::injection
