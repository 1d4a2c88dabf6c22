#pragma once

#include <algorithm>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/maybe.hpp"
#include "bench/backends/backend.hpp"
#include "gpu/nvml/energy.hpp"
#include "gpu/nvml/sensors.hpp"
#include "gpu/nvml/throttling.hpp"
#include "gpu/nvml/timeline.hpp"
#include "measure/sampling.hpp"

// What a run of the benchmark found. docs/report.md describes each field as it is stored.
namespace gpuscope::bench {

struct Check {
  std::string method;
  double error = 0;
  double tolerance = 0;
};

// What healthy cards of this model give.
struct Expected {
  double low = 0;
  double high = 0;
  bool decides = false;  // Whether a figure below it makes the card degraded.
};

// The arithmetic and the memory traffic behind a figure. Either is 0 where it is not counted.
struct Rates {
  double tflops = 0;
  double gbps = 0;
  std::string precision;
};

struct SustainedFigure {
  double value = 0;  // In the case's unit.
  double window_s = 0;
  Maybe<double> per_watt;
  std::optional<Expected> expected;
};

enum class CaseStatus : std::uint8_t { ok, skipped, out_of_memory, failed, wrong_result };

enum class ShrunkFor : std::uint8_t { memory, watchdog };

// One figure, with all that stands behind it. Unless the status is `ok` it has only a reason.
struct Case {
  std::string section;
  std::string name;   // Stable, for programs.
  std::string label;  // For people.
  // The sizes that ran. Stored reports and data/cards.json are matched by it, so its wording is
  // fixed.
  std::string workload;
  // How many releases have moved the figure on one and the same device, by a new kernel or method.
  // Comparisons, fleets and expected ranges keep revisions apart.
  std::optional<int> revision;
  CaseStatus status = CaseStatus::ok;
  std::optional<std::string> reason;
  std::optional<std::string> shrunk_from;  // The workload that did not fit, or would take too long.
  std::optional<ShrunkFor> shrunk_for;     // Absent from older reports, where it was memory.

  std::optional<double> value;
  std::optional<std::string> unit;  // ASCII: "us" for microseconds, "x" for a ratio.
  std::optional<bool> higher_is_better;
  std::optional<double> ci_low;
  std::optional<double> ci_high;
  std::optional<double> relative_error;  // The farther end of that interval.
  std::optional<double> upper_bound;     // What the hardware cannot exceed.
  std::optional<Rates> rates;
  std::optional<double> share_of_peak;
  std::optional<std::string> peak_of;  // A precision, "memory" or "link".
  std::optional<Expected> expected;
  std::optional<std::string> note;
  bool emulated = false;  // The device lacks the type, and computed in a wider one.

  std::optional<std::string> implementation;
  std::optional<measure::Timing> timing;
  std::optional<Check> check;
  Maybe<SustainedFigure> sustained;
  Maybe<gpu::Power> power;
  std::optional<MemoryUse> memory;

  std::string id() const { return section + "." + name; }
  bool ok() const { return status == CaseStatus::ok; }
  // That depends on what else is on the card. The watchdog shrinks a case alike in every run.
  bool is_shrunk_for_memory() const { return shrunk_from && shrunk_for != ShrunkFor::watchdog; }
  bool is_above_bound() const { return upper_bound && value > upper_bound; }
  bool is_fault() const {
    return status == CaseStatus::failed || status == CaseStatus::wrong_result;
  }
};

// `named`, ended for `reason` before it had a figure.
inline Case without_figures(Case named, CaseStatus status, const std::string& reason) {
  named.status = status;
  named.reason = reason;
  named.sustained = Missing{reason};
  named.power = Missing{reason};
  return named;
}

// An entry in a section's own block of report.json.
struct Key {
  using Value = std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>,
                             std::vector<double>, gpu::Power, MemoryUse>;
  std::string path;  // A JSON pointer.
  Maybe<Value> value;
};

struct System {
  std::string device;  // As --device takes it.
  std::string device_name;
  int processors = 0;
  std::int64_t cache_bytes = 0;

  std::string hostname;
  std::string os;
  std::string cpu_name;
  int cpu_cores = 0;
  std::int64_t host_memory_bytes = 0;

  Maybe<std::string> gpu_name;
  Maybe<std::string> gpu_uuid;
  Maybe<std::string> compute_capability;
  Maybe<std::int64_t> total_vram_bytes;
  Maybe<std::string> driver_version;
  Maybe<std::string> cuda_driver_version;
  Maybe<std::string> cuda_runtime_version;
  Maybe<std::string> cublas_version;
  Maybe<std::string> cudnn_version;
  Maybe<std::string> onednn_version;
  Maybe<gpu::PcieLink> pcie_link;
  Maybe<double> power_limit_w;
  Maybe<double> default_power_limit_w;
  Maybe<gpu::MemoryErrors> ecc;
  Maybe<int> other_processes;
  Maybe<double> busy_before;  // The card's utilization before anything was measured.
  Maybe<double> max_sm_clock_mhz;
  Maybe<std::vector<std::string>> throttle_reasons;  // Every one that was seen during the run.
  Maybe<gpu::NvLinks> nvlink;
  Maybe<bool> kernel_watchdog;
};

enum class Progress : std::uint8_t { not_run, running, complete, failed, interrupted };

struct SectionResult {
  std::string name;
  std::string title;
  Progress status = Progress::not_run;
  double duration_s = 0;
  std::optional<double> start_s;  // From the start of the run.
  // On a CPU: of the time that its threads were ready to run, the part in which they had no core.
  std::optional<double> core_wait_share;
};

// Of one run among those that measured side by side.
struct Place {
  std::string job;  // The same for all of them.
  int rank = 0;
  int ranks = 1;
  int turn = 0;  // Among its host's.
};

struct Meta {
  std::time_t start_time = 0;
  std::string version;
  std::string preset;
  Progress status = Progress::running;
  double duration_s = 0;
  std::uint32_t seed = 0;
  bool deterministic = false;
  std::optional<int> iters_light;
  std::optional<int> iters_heavy;
  std::optional<std::string> fallback_reason;
  std::optional<bool> compile;
  std::optional<std::string> sdp;
  std::optional<Place> place;
  bool legacy = false;  // GPU-ML-Bench wrote the report, by a method that is not known.
};

// What the card's counters said after the latest section. System has what they said at the start.
struct Afterwards {
  Maybe<gpu::MemoryErrors> ecc;
  Maybe<int> other_processes;  // The most after any section.
  Maybe<gpu::NvLinks> nvlink;
  // These three cover the whole run.
  Maybe<std::vector<int>> xids;  // Each one once.
  Maybe<double> thermal_slowdown_s;
  Maybe<gpu::Throttling> throttling;  // Of the readings that were taken under load.
};

enum class Verdict : std::uint8_t { unknown, healthy, degraded };

struct Problem {
  std::string cause;  // Stable, for programs.
  std::string evidence;
  std::string remedy;
};

struct Health {
  Verdict verdict = Verdict::unknown;
  std::string summary;
  std::optional<std::string> card;  // The model whose datasheet applies.
  std::vector<Problem> problems;
  std::vector<std::string> low_figures;
};

struct BenchResult {
  Meta meta;
  System system;
  Afterwards afterwards;
  std::vector<SectionResult> sections;
  std::vector<Case> cases;
  std::vector<Key> keys;
  std::vector<std::string> warnings;
  gpu::Timeline timeline;

  // appraise() works these out from the rest, as it does each case's references.
  Maybe<double> score;
  Maybe<std::string> classification;
  Health health;

  // The case with this id(), if it has a figure.
  const Case* figure(const std::string& id) const {
    const auto found = std::ranges::find(cases, id, &Case::id);
    return found != cases.end() && found->ok() && found->value ? &*found : nullptr;
  }

  // Empty where there is no such list of numbers.
  std::vector<double> series(const std::string& path) const {
    return held_at<std::vector<double>>(path);
  }

  // Empty where there is no such text.
  std::string text(const std::string& path) const { return held_at<std::string>(path); }

  template <class T>
  T held_at(const std::string& path) const {
    const auto found = std::ranges::find(keys, path, &Key::path);
    const T* const held =
        found != keys.end() && found->value ? std::get_if<T>(&*found->value) : nullptr;
    return held == nullptr ? T{} : *held;
  }
};

}  // namespace gpuscope::bench
