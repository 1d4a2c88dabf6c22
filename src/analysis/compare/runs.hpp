#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/compare/step_changes.hpp"
#include "analysis/diagnosis.hpp"
#include "base/maybe.hpp"

// Two runs of a program, before and after a change. schemas/run-comparison.schema.json describes
// each field, and docs/compare.md has the method.
namespace gpuscope::compare {

struct Side {
  std::string path;
  analysis::Diagnosis diagnosis;
  std::optional<double> utilization;
  std::optional<std::string> utilization_basis;  // "traced" or "logged".
  // How many of the diagnosis's steps make one step of the comparison.
  std::int64_t steps_joined = 1;
  std::optional<double> step_ms;
  std::optional<double> kernel_ms;
  std::optional<double> items;
  std::optional<double> items_per_s;
  std::optional<std::int64_t> peak_memory_bytes;  // Where the other side's is of the same kind.

  // The GPU that the diagnosis is about, if there is one.
  const analysis::DeviceUse* device() const { return diagnosis.subject_device(); }
  const analysis::Finding* finding(const std::string& cause) const;
};

// What a cause cost in one run.
struct Cost {
  double share = 0;
  std::optional<double> step_ms;
};

struct CauseChange {
  std::string cause;
  std::string title;
  std::optional<Cost> before;
  std::optional<Cost> after;
};

struct Causes {
  std::vector<CauseChange> went;
  std::vector<CauseChange> remain;
  std::vector<CauseChange> appeared;
  // Found in one run, where the other's kind of capture could not show it.
  std::vector<CauseChange> unknown;
};

struct Prediction {
  std::vector<std::string> causes;
  Maybe<double> speedup;
  // Known for some sets of causes whose own figure is not.
  std::optional<double> speedup_low;
  std::optional<double> speedup_high;
  std::optional<double> saved_share;
  std::optional<double> real_speedup;
  std::optional<double> real_saved_share;
  // Predicted less real. Missing wherever the two may not be set against each other.
  Maybe<double> error_share;
};

struct RunGate {
  std::string figure;             // "utilization_gain", "speedup" or "memory_growth".
  std::optional<double> minimum;  // It has one of these two.
  std::optional<double> maximum;
  Maybe<double> value;  // Missing also where the runs do not bear it out.
  bool passed = false;
  std::optional<std::string> failure;  // Why it is missed, whatever the figure.

  bool is_missed() const { return !passed && (value || failure); }
};

struct RunComparison {
  std::string verdict;  // "better", "worse", "same" or "unclear".
  Maybe<double> utilization_gain;
  // Why a log is too short to bear that out. It is stored among the warnings.
  std::optional<std::string> too_few_samples;
  Maybe<double> speedup;
  std::optional<double> speedup_low;  // Its 95% confidence interval.
  std::optional<double> speedup_high;
  std::string speedup_per;  // "step" or "item".
  Maybe<double> step_speedup;
  std::optional<std::string> steps_matched_by;  // As StepMatch::by.
  bool work_changed = false;
  Maybe<double> memory_growth;
  std::optional<std::string> memory_counted_by;
  Causes causes;
  Prediction prediction;
  std::vector<RunGate> gates;
  std::optional<std::string> note;
  std::vector<std::string> remarks;
  std::vector<std::string> warnings;
  Side before;
  Side after;
};

struct RunOptions {
  std::optional<std::pair<double, double>> items;  // In a step, before and after.
  std::optional<double> min_utilization_gain;
  std::optional<double> min_speedup;
  std::optional<double> max_memory_growth;
  std::optional<std::string> note;

  bool has_gate() const { return min_utilization_gain || min_speedup || max_memory_growth; }
};

// Per item where the speedup is. Nothing unless the two runs' steps are the same steps.
std::optional<StepChanges> step_changes(const RunComparison& comparison);

// Each side comes with its path and its diagnosis.
RunComparison compare_runs(Side before, Side after, const RunOptions& options);

}  // namespace gpuscope::compare
