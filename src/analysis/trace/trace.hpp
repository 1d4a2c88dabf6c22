#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/trace/allocations.hpp"
#include "analysis/trace/card_users.hpp"
#include "analysis/trace/frames.hpp"
#include "analysis/trace/gpu_log.hpp"
#include "analysis/trace/losses.hpp"
#include "analysis/trace/names.hpp"
#include "analysis/trace/operators.hpp"
#include "analysis/trace/process_state.hpp"
#include "analysis/trace/shapes.hpp"
#include "analysis/trace/span.hpp"
#include "analysis/trace/waits.hpp"

// The one model of a run, whatever recorded it.
namespace gpuscope::trace {

enum class Work : std::uint8_t { kernel, graph, upload, download, device_copy, peer_copy, memset };

// Something that a GPU did.
struct Activity : Span {
  Correlation correlation = kUncorrelated;
  std::int64_t bytes = 0;
  std::int64_t stream = 0;
  NameId name = 0;
  std::uint32_t config = 0;  // In Timeline::launch_configs.
  std::int32_t device = 0;
  Work work = Work::kernel;
  bool pageable = false;
  std::optional<MigrationCause> migration;  // Only for a copy of pages of unified memory.
  OperatorId op = 0;                        // Where the capture states it.
  std::uint32_t hlo = 0;                    // In Timeline::hlo_ops.

  // Only for a row of a summary, which stands for so many launches at unknown times.
  std::int64_t summed_launches = 0;

  std::int64_t launches() const { return summed_launches > 0 ? summed_launches : 1; }
  Ns launch_ns() const { return length_ns() / launches(); }
  bool computes() const { return work == Work::kernel || work == Work::graph; }
  bool crosses_the_link() const { return work == Work::upload || work == Work::download; }
};

// All zero where the capture does not say.
struct LaunchConfig {
  std::int64_t blocks = 0;
  std::int64_t threads = 0;
  std::int64_t registers = 0;
  std::int64_t shared_bytes = 0;
  double stated_occupancy = 0;  // The profiler's own estimate, from 0 to 1.

  auto operator<=>(const LaunchConfig&) const = default;
};

enum class CallKind : std::uint8_t { launch, copy, wait, allocate, free, compile, other };

// A call into CUDA or HIP.
struct Call : Span {
  Correlation correlation = kUncorrelated;
  NameId name = 0;
  std::uint32_t thread = 0;  // In Timeline::threads.
  CallKind kind = CallKind::other;
  FrameId stack = 0;
  std::int32_t recorder_ns = 0;  // The part of it that the recorder timed as its own.
  OperatorId op = 0;             // Where the capture states it.
};

enum class RangeKind : std::uint8_t {
  operation,   // A framework's operator or internal function.
  annotation,  // Named by the program, as through NVTX.
  step,
  frame,     // A call of a Python function.
  system,    // A call into the operating system.
  overhead,  // The profiler's own work.
};

// What a host thread was doing.
struct Range : Span {
  NameId name = 0;
  std::uint32_t row = 0;  // What frame() or op() gives. One field keeps a range at 32 bytes.
  std::uint32_t thread = 0;
  RangeKind kind = RangeKind::operation;

  FrameId frame() const { return kind == RangeKind::frame ? row : 0; }
  OperatorId op() const { return kind == RangeKind::frame ? 0 : row; }
};

struct Thread {
  std::string name;
  std::uint32_t process = 0;  // Counted from 0.
};

// Zero or empty where the capture does not say.
struct Device {
  std::string name;
  int multiprocessors = 0;
  int capability = 0;  // 90 for 9.0.
  int threads_per_multiprocessor = 0;
  std::int64_t shared_bytes_per_multiprocessor = 0;
  std::int64_t memory_bytes = 0;
  std::int64_t peak_memory_bytes = 0;
  std::string uuid;  // "GPU-…"
};

enum class Profiler : std::uint8_t { pytorch, xla, nsight_systems, gpuscope };

// Where a thread was found at one moment.
struct StackSample {
  Ns at_ns = 0;
  std::uint32_t thread = 0;
  FrameId stack = 0;
  bool is_locked = false;   // It was seen asleep on a lock.
  bool is_running = false;  // Or on a core, or ready for one. Both are false where nobody looked.
};

// Marks the time between bursts in an exported trace.
inline constexpr std::string_view kNotTraced = "Not traced by gpuscope";

// The exception that ended a Python process. Its message is not kept, since it may hold a secret.
struct UncaughtException {
  std::string type;
  FrameId stack = 0;
  // If its message says that a GPU ran out of memory. Each is 0 where it gives no figure.
  struct MemoryError {
    std::int64_t requested_bytes = 0;
    std::int64_t allowed_bytes = 0;
  };
  std::optional<MemoryError> memory_error;
};

// What only `gpuscope profile` records.
struct Recorded {
  std::vector<std::string> command;  // With its secrets masked.
  std::string host;
  struct Ending {
    bool outside_window = false;  // It also ran before or after what was recorded.
    int status = 0;
    int signal = 0;
    bool is_known = false;  // False if it still ran when the recording ended, or --stop ended it.
  } ending;
  bool began_late = false;     // What the program had allocated or captured before is not known.
  bool was_attached = false;   // From outside, so its user did not choose what the window holds.
  bool lacks_its_end = false;  // The process ended with records that it had not yet written.
  std::optional<UncaughtException> exception;
  std::vector<CardUsers> card_users;
  std::vector<Span> bursts;  // In order. Calls and the GPU's work are known within these alone.
  std::deque<StackSample> stack_samples;  // In order, and between the bursts too.
  Ns sample_period_ns = 0;
  // Uploads that have the same number here had the same size, and bytes wherever those were read.
  std::unordered_map<Correlation, std::uint32_t> upload_contents;
  Shapes shapes;
  // Set once the recorder's cost has been taken out of all times: how much that shortened the run.
  std::optional<Ns> shortened_ns;
  // From time to time since then: a moment, and the same as it was recorded.
  std::vector<std::pair<Ns, Ns>> recorded_times_ns;
  int process = 0;  // Its id.
};

// The category of the metadata events that hold the following.
inline constexpr std::string_view kExportedRun = "gpuscope_run";

// What a trace that gpuscope exported says of the run that it was made from.
struct Exported {
  std::optional<Recorded::Ending> ending;
  std::optional<UncaughtException> exception;
  std::vector<int> ranks;            // Those that it holds, if they are several.
  std::vector<std::string> missing;  // As in Trace.
  bool shared_its_card = false;      // With another process that was, or may have been, at work.
};

// One file's records, on one clock. Each table is sorted by start, and the first record is at 0.
// Allocations, waits and page faults may lie before it, or after the end.
// They are deques because a growing vector would need twice their memory.
struct Timeline {
  std::string file;
  Profiler profiler = Profiler::pytorch;
  std::optional<int> rank;
  std::optional<int> job_ranks;  // How many its job has.
  bool cut_short = false;
  bool is_from_table = false;       // Of `nsys stats`, which lists the GPU's work alone.
  bool is_memory_snapshot = false;  // PyTorch's, which has allocations and their frames alone.
  bool has_made_up_times = false;   // The file has none, so they tell only the order.
  // There are signs that a GPU was used, or that none would have been recorded.
  bool hints_at_untraced_gpu = false;
  Ns origin_ns = 0;  // The first record's time on the capture's own clock.
  Ns end_ns = 0;
  std::optional<Ns> clock_epoch_ns;  // The Unix time at which that clock read 0, if it says.

  Names names;
  std::map<int, Device> devices;
  std::vector<Thread> threads;
  std::vector<LaunchConfig> launch_configs{LaunchConfig{}};
  std::vector<Frame> frames{Frame{}};
  std::deque<Activity> activities;
  std::deque<Call> calls;
  std::deque<Range> ranges;
  std::deque<Operator> operators{Operator{}};  // In the file's order.
  std::deque<OperatorDetails> operator_details{OperatorDetails{}};
  std::vector<HloOp> hlo_ops{HloOp{}};
  std::deque<Wait> waits;
  std::deque<Allocation> allocations;
  std::deque<PageFault> page_faults;
  std::vector<Loss> losses;  // One for each reason.
  // In order and apart: where records of the GPU's work are known to be missing, so that it may
  // have been busy when it looks idle.
  std::vector<Span> gaps;
  std::optional<Recorded> recorded;
  std::optional<Exported> exported;
};

// One launch under Nsight Compute, or a row of a summary. Shares run from 0 to 1.
struct Counters {
  std::string kernel;
  int device = 0;
  std::string device_name;
  int multiprocessors = 0;
  std::int64_t blocks = 0;
  std::int64_t threads = 0;
  std::optional<double> duration_s;
  std::optional<double> occupancy;
  std::optional<double> compute_throughput;
  std::optional<double> memory_throughput;
  std::optional<double> tensor_activity;
  // Shares of the warps' time, by Nsight Compute's names, such as "long_scoreboard".
  std::map<std::string, double> stalls;
  std::int64_t summed_launches = 0;  // As in Activity. `duration_s` is of them all.
  std::string file;

  std::int64_t launches() const { return summed_launches > 0 ? summed_launches : 1; }
};

// One table of `nsys stats`. Its rows have no counters.
struct KernelSummary {
  std::string file;
  std::vector<Counters> rows;
  double rounding_s = 0;  // How far the sum of the rows may be from the true one.
};

struct Source {
  std::string file;
  std::string format;
  std::optional<std::string> fingerprint;  // Changes when the file does.
};

struct Trace {
  std::vector<Source> sources;
  std::vector<Timeline> timelines;  // A rank each.
  std::vector<Counters> counters;
  std::vector<KernelSummary> kernel_summaries;  // None beside a timeline.
  std::vector<GpuLog> logs;
  std::vector<std::string> warnings;
  std::vector<std::string> missing;  // Why a part of the run is not in the timelines.
  bool is_from_folder = false;
  // Of each recorded process, as its program was cut off. None if that ran to its end.
  std::vector<ProcessState> last_states;
};

}  // namespace gpuscope::trace
