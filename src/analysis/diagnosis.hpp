#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/trace.hpp"

// All that the outputs show. schemas/diagnosis.schema.json describes each field.
// Times count from the capture's first record, and shares run from 0 to 1.
namespace gpuscope::analysis {

struct MeanStep {
  std::int64_t count = 0;
  double ms = 0;
  std::optional<double> standard_error_ms;
};

// The steps of another loop that lie before or after the longest one.
struct OtherLoop {
  std::string name;
  MeanStep steps;
};

struct StepTimes {
  std::string found_by;
  MeanStep steady;
  MeanStep all;  // With the slow steps at the start that are too many for a warm-up.
  double kernels_per_step = 0;
  std::optional<double> kernel_ms_per_step;
  double tail_s = 0;  // Work that follows the loop.
  std::optional<std::vector<OtherLoop>> other_loops;
};

struct DeviceUse {
  int id = 0;
  std::optional<int> rank;
  std::optional<std::string> name;
  std::optional<std::int64_t> kernels;
  std::optional<std::int64_t> samples;
  std::optional<double> busy_s;
  std::optional<double> span_s;
  std::optional<double> utilization;
  std::optional<double> logged_utilization;
  std::optional<double> exposed_communication;
  std::optional<std::string> uuid;
  // As logged_utilization, but without the idle time before and after the job.
  std::optional<double> active_utilization;
  std::optional<StepTimes> steps;
  std::optional<std::int64_t> active_samples;       // Those that active_utilization is the mean of.
  std::optional<std::int64_t> logged_memory_bytes;  // The most in use, by any process.
};

struct Step {
  std::int64_t count = 0;
  double ms = 0;
  double mean_ms = 0;
  std::string found_by;
  std::optional<std::int64_t> traced_count;  // Set where `count` is an estimate.

  std::int64_t traced() const { return traced_count.value_or(count); }
};

// Shares of a training step.
struct StepParts {
  double loading = 0;
  double forward = 0;
  double backward = 0;
  double optimizer = 0;
  double other = 0;
};

struct Steady {
  double from_s = 0;
  double to_s = 0;
  double capture_s = 0;
  std::string chosen_by;
};

struct Summary {
  std::optional<double> idle_share;
  std::optional<double> upload_s;
  std::optional<double> download_s;
  std::optional<double> launches_per_s;
  std::optional<double> short_kernel_share;
  std::optional<std::int64_t> memory_bytes;
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<std::int64_t> free_memory_bytes;
  std::optional<double> sm_activity;
  std::optional<double> sm_occupancy;
  std::optional<double> tensor_activity;
  std::optional<double> dram_activity;
  std::optional<double> cpu_load;
  std::optional<double> busiest_core_load;
  std::optional<std::string> platform;  // "CUDA" or "ROCm".
  std::optional<double> flops_per_step;
  std::optional<double> estimated_flops_share;  // From kernels' times, as their shapes vary.
  std::optional<double> mfu;
  std::optional<double> headroom;
  // Of the kernels' time in the longest loop.
  std::optional<double> operator_coverage;
  std::optional<double> line_coverage;

  bool is_rocm() const { return platform == "ROCm"; }
};

struct Where {
  std::string file;
  int line = 0;
  std::string function;
  bool line_starts_function = false;

  auto operator<=>(const Where&) const = default;
};

struct Phase {
  std::string name;
  double start_s = 0;
  double seconds = 0;
  double share = 0;  // Of the whole capture.
  std::optional<Step> step;
  std::optional<double> utilization;
  bool is_diagnosed = false;
  std::optional<StepParts> step_parts;
  std::optional<Where> where;  // Most of the host's time, outside a loop.
};

struct PartialFix {
  std::string fix;
  double speedup = 1;
};

struct Finding {
  std::string cause;
  std::string title;
  double share = 0;
  std::optional<double> speedup;
  std::optional<Where> where;
  std::optional<std::string> place;
  std::string evidence;
  std::string fix;
  std::optional<PartialFix> partial;
  std::optional<std::string> caveat;
  std::optional<std::size_t> phase;  // In Diagnosis::phases.
  std::optional<Where> library;      // The line that matters, where `where` calls a library.
};

// The calls of one operator with the same shapes. Its sums are over the whole capture.
struct OperatorUse {
  std::string name;
  std::optional<std::vector<std::vector<std::int64_t>>> shapes;
  std::optional<std::string> dtype;
  std::int64_t calls = 0;
  double total_s = 0;
  std::optional<double> flops;
  std::optional<double> bytes;
  std::optional<double> limit_s;
  std::optional<Where> where;
  std::optional<Where> library;
  std::optional<std::string> module;
  bool backward = false;
};

struct LineTime {
  Where where;
  double gpu_s = 0;
  double share = 0;
};

struct LineUse {
  LineTime time;
  std::vector<LineTime> within;  // The lines of the libraries that it calls.
};

struct ModuleUse {
  std::string name;
  double gpu_s = 0;  // Without that of the modules within it.
  double share = 0;
};

struct StepLine {
  std::optional<Where> where;
  std::optional<std::string> called;  // The heaviest operator that it calls.
  double gpu_ms = 0;
  double idle_ms = 0;
};

struct StepOperator {
  std::string name;  // A kernel's, where it has no operator.
  bool backward = false;
  std::optional<std::string> dtype;
  double gpu_ms = 0;
};

// An average steady step of the longest loop.
struct PerStep {
  double ms = 0;
  std::vector<StepLine> lines;
  std::vector<StepOperator> ops;
};

struct TimeShare {
  std::string cause;
  std::string title;
  double seconds = 0;
  double share = 0;
};

struct StallReason {
  std::string reason;
  double share = 0;
};

struct Kernel {
  std::string name;
  std::int64_t calls = 0;
  std::optional<double> total_s;
  std::optional<double> share;
  std::optional<double> occupancy;
  std::optional<bool> tensor_cores;
  std::optional<std::string> bound;
  bool measured = false;  // By counters. Otherwise the three above follow from name and shape.
  std::optional<double> compute_throughput;
  std::optional<double> memory_throughput;
  std::optional<std::vector<StallReason>> stall_reasons;
  std::optional<bool> outside_loop;  // It matters only outside the steady part, as an autotuner's.
  std::optional<double> blocks;      // In a launch, on average.
};

struct Straggler {
  int device = 0;
  std::optional<int> rank;
  double share = 0;
  std::optional<std::string> cause;
};

struct Series {
  std::string unit;  // Of `at`: "s", or "sample" for a log without times.
  std::vector<double> at;
  std::vector<double> utilization;
};

// A stretch of a typical step.
struct Block {
  std::string lane;
  std::string cause;
  std::string name;
  double from_ms = 0;
  double to_ms = 0;
};

// What this kind of capture cannot show, and what would.
struct Limitation {
  std::string reason;
  std::string remedy;
};

// How `gpuscope profile` made the capture.
struct Recording {
  std::vector<std::string> command;
  std::string host;
  std::int64_t bursts = 0;
  double recorder_share = 0;  // Of the traced time. It has been taken out of every other figure.
  std::optional<bool> command_is_masked;
};

struct Uncaught {
  std::string type;
  std::optional<Where> where;
};

// How a profiled program ended. All is empty if it still ran, or if --stop ended it.
struct Program {
  std::optional<int> status;
  std::optional<int> signal;
  std::optional<Uncaught> error;

  bool has_failed() const { return status.value_or(0) != 0 || signal || error; }
  // By Ctrl-C or a scheduler, and so through no fault of its own.
  bool was_interrupted() const;
  // Of one that has failed, to follow "the program".
  std::string ending_text() const;
};

struct Job {
  std::optional<int> ranks;
  std::vector<int> missing_ranks;

  std::string missing_text() const;
};

// Others than the program's on the subject's card.
struct OtherProcesses {
  std::string found_by;
  std::optional<int> count;
  std::optional<bool> were_busy;
  std::vector<trace::CardProcess> processes;

  // Then the run's times are not known to be those of the program alone.
  bool may_have_worked() const { return were_busy != false; }
};

struct MemoryHolder {
  std::int64_t bytes = 0;
  std::string kind;
  std::optional<Where> where;
};

// The most in each stretch of the run.
struct MemorySeries {
  std::vector<double> at_s;
  std::vector<std::int64_t> allocated_bytes;
  std::optional<std::vector<std::int64_t>> reserved_bytes;
};

struct LargestBatch {
  double factor = 0;                 // Of the run's own batch.
  std::optional<std::int64_t> size;  // These two where the run's is known.
  std::optional<std::int64_t> size_now;
};

// What the program held on one card: the one that ran out, or else the fullest.
struct Memory {
  std::string counted_by;
  int device = 0;
  std::optional<int> rank;
  std::optional<std::int64_t> peak_bytes;
  std::optional<std::int64_t> reserved_bytes;
  std::optional<std::int64_t> capacity_bytes;
  std::optional<std::int64_t> growth_bytes_per_step;
  std::vector<MemoryHolder> at_peak;
  std::optional<MemorySeries> series;
  std::optional<LargestBatch> largest_batch;
};

struct Diagnosis {
  std::vector<trace::Source> sources;
  std::optional<Recording> recording;
  std::optional<std::string> framework;
  std::vector<DeviceUse> devices;
  std::optional<std::int64_t> subject;  // The one of `devices` that the rest is about.
  std::optional<Step> step;
  std::optional<Steady> steady;
  std::optional<std::vector<Phase>> phases;
  // What the rules had to go by, and what the capture hides from them.
  std::optional<std::vector<std::string>> examined;
  std::optional<std::vector<std::string>> unseen;
  double coverage = 1;
  Summary summary;
  std::vector<Finding> findings;
  std::optional<double> combined_speedup;
  std::optional<Limitation> limitation;
  std::vector<TimeShare> time;
  std::vector<Kernel> kernels;
  std::optional<std::vector<OperatorUse>> ops;
  std::optional<std::vector<LineUse>> lines;
  std::optional<std::vector<ModuleUse>> modules;
  std::optional<PerStep> per_step;
  std::optional<Memory> memory;
  std::optional<Straggler> straggler;
  std::optional<Series> series;
  std::vector<Block> typical_step;
  std::vector<std::string> warnings;
  std::optional<Program> program;
  std::optional<Job> job;
  std::optional<OtherProcesses> other_processes;
  // Why a part of the run is not in the captures. Unknown only in a diagnosis that predates it.
  std::optional<std::vector<std::string>> missing;

  bool has_failed() const { return program && program->has_failed(); }
  bool has_crashed() const {
    return program && program->has_failed() && !program->was_interrupted();
  }

  // The heaviest that are worth looking at.
  std::vector<Kernel> kernels_of_the_loop(std::size_t most) const {
    std::vector<Kernel> heaviest;
    for (const Kernel& kernel : kernels) {
      if (kernel.outside_loop != true && heaviest.size() < most) {
        heaviest.push_back(kernel);
      }
    }
    return heaviest;
  }

  // Null if it has none. A saved index may be any number.
  const Phase* phase_of(const Finding& finding) const {
    return phases && finding.phase && *finding.phase < phases->size() ? &(*phases)[*finding.phase]
                                                                      : nullptr;
  }

  // Null if there is none. A saved `subject` may be any number.
  const DeviceUse* subject_device() const {
    const auto at = static_cast<std::size_t>(subject.value_or(-1));
    return at < devices.size() ? &devices[at] : nullptr;
  }
};

}  // namespace gpuscope::analysis
