#include "analysis/compare/runs.hpp"

#include <algorithm>
#include <map>

#include "analysis/compare/peak_memory.hpp"
#include "analysis/compare/run_causes.hpp"
#include "analysis/compare/run_gates.hpp"
#include "analysis/compare/run_warnings.hpp"
#include "analysis/compare/speedup.hpp"
#include "analysis/compare/step_match.hpp"
#include "analysis/compare/utilization.hpp"

namespace gpuscope::compare {
namespace {

// The mean, since a stall in every fourth step is part of the program's time and not of the median.
void time_diagnosed_step(Side& side, std::int64_t steps_joined) {
  side.steps_joined = steps_joined;
  side.step_ms =
      side.diagnosis.step.value_or(analysis::Step{}).mean_ms * static_cast<double>(steps_joined);
  side.kernel_ms = side.step_ms.value_or(0) * traced_utilization(side).value_or(0);
  // The utilization is of all loops, and the step of the longest.
  if (const analysis::DeviceUse* const device = side.diagnosis.subject_device();
      device != nullptr && device->steps && device->steps->kernel_ms_per_step) {
    side.kernel_ms = *device->steps->kernel_ms_per_step * static_cast<double>(steps_joined);
  }
}

Maybe<StepSpeedup> compare_steps(RunComparison& comparison) {
  Side& before = comparison.before;
  Side& after = comparison.after;
  const Maybe<StepMatch> match = match_steps(before.diagnosis, after.diagnosis);
  if (!match) {
    return Missing{match.reason()};
  }
  if (match->before_steps != match->after_steps && before.items != after.items) {
    return Missing{
        "the steps that were found are of different sizes, and --items may be of either; mark each "
        "step in both programs, or leave --items out"};
  }
  comparison.steps_matched_by = match->by;
  if (const std::optional<std::string>& caveat = match->caveat) {
    comparison.warnings.push_back(*caveat);
  }
  time_diagnosed_step(before, match->before_steps);
  time_diagnosed_step(after, match->after_steps);
  return speedup_of(before.diagnosis, after.diagnosis, *match);
}

void set_speedup(const StepSpeedup& speedup, RunComparison& comparison) {
  const double items_ratio =
      comparison.after.items.value_or(1) / comparison.before.items.value_or(1);
  comparison.speedup = speedup.value() * items_ratio;
  if (speedup.low && speedup.high) {
    comparison.speedup_low = *speedup.low * items_ratio;
    comparison.speedup_high = *speedup.high * items_ratio;
  }
  for (const auto& [side, step_ms] :
       {std::pair{&comparison.before, speedup.before_ms}, {&comparison.after, speedup.after_ms}}) {
    side->step_ms = step_ms;
    if (side->items) {
      side->items_per_s = 1e3 * *side->items / step_ms;
    }
  }
  std::ranges::copy(speedup.remarks, std::back_inserter(comparison.remarks));
}

// The same kernels on larger grids: a larger batch, image or sequence.
bool has_larger_grids(const Side& one, const Side& other) {
  constexpr double kSameGrid = 1.1;
  // Most matmuls launch a block for each multiprocessor whatever their size, and so tell nothing.
  constexpr double kLeastShare = 0.1;
  std::map<std::string_view, double> other_blocks;
  for (const analysis::Kernel& kernel : other.diagnosis.kernels) {
    other_blocks[kernel.name] = kernel.blocks.value_or(0);
  }
  double lead = 0;
  for (const analysis::Kernel& kernel : one.diagnosis.kernels) {
    const double own = kernel.blocks.value_or(0);
    if (const double blocks = other_blocks[kernel.name];
        blocks > 0 && own > 0 && kernel.outside_loop != true) {
      lead += own > kSameGrid * blocks ? kernel.share.value_or(0) : 0;
      lead -= own * kSameGrid < blocks ? kernel.share.value_or(0) : 0;
    }
  }
  return lead >= kLeastShare;
}

// The user's word counts first. Without it, the sign is kernel time that no finding accounts for.
bool has_other_work(const Side& before, const Side& after) {
  constexpr double kSameWork = 1.5;
  if (before.items) {
    return before.items != after.items;
  }
  const auto has_more = [](const Side& one, const Side& other) {
    return one.kernel_ms.value_or(0) - added_kernel_ms(one, other) >
           (has_larger_grids(one, other) ? kNoChange : kSameWork) * other.kernel_ms.value_or(0);
  };
  return has_more(before, after) || has_more(after, before);
}

std::string verdict_of(const RunComparison& comparison) {
  const bool is_like_for_like = !comparison.work_changed || comparison.before.items;
  if (!comparison.speedup || !is_like_for_like || comparison.after.diagnosis.has_crashed()) {
    return "unclear";
  }
  if (*comparison.speedup > kNoChange && comparison.speedup_low.value_or(kNoChange) > 1) {
    return "better";
  }
  return *comparison.speedup < 1 / kNoChange && comparison.speedup_high.value_or(0) < 1 ? "worse"
                                                                                        : "same";
}

}  // namespace

const analysis::Finding* Side::finding(const std::string& cause) const {
  const auto found = std::ranges::find(diagnosis.findings, cause, &analysis::Finding::cause);
  return found == diagnosis.findings.end() ? nullptr : &*found;
}

std::optional<StepChanges> step_changes(const RunComparison& comparison) {
  const Side& before = comparison.before;
  const Side& after = comparison.after;
  if (!comparison.step_speedup || !before.step_ms || !after.step_ms) {
    return std::nullopt;
  }
  std::optional<StepChanges> changes =
      step_changes(before.diagnosis, *before.step_ms / before.items.value_or(1), after.diagnosis,
                   *after.step_ms / after.items.value_or(1));
  if (changes) {
    changes->is_per_item = before.items.has_value();
  }
  return changes;
}

RunComparison compare_runs(Side before, Side after, const RunOptions& options) {
  // Most of a diagnosis's size, and of no use here.
  before.diagnosis.typical_step.clear();
  after.diagnosis.typical_step.clear();
  if (options.items) {
    std::tie(before.items, after.items) = *options.items;
  }
  RunComparison comparison{.speedup_per = options.items ? "item" : "step",
                           .note = options.note,
                           .before = std::move(before),
                           .after = std::move(after)};
  compare_utilization(comparison);
  compare_peak_memory(comparison);
  const Maybe<StepSpeedup> speedup = compare_steps(comparison);
  comparison.speedup = comparison.step_speedup =
      speedup.map([](const StepSpeedup& one) { return one.value(); });
  // These two are of the diagnosed GPU's steady steps, and so come before the job's are set.
  comparison.work_changed = has_other_work(comparison.before, comparison.after);
  comparison.causes = causes_of(comparison.before, comparison.after);
  if (speedup) {
    set_speedup(*speedup, comparison);
  }
  comparison.verdict = verdict_of(comparison);
  comparison.prediction = prediction_of(comparison);
  comparison.gates = gates_of(comparison, options);
  add_warnings(comparison);
  return comparison;
}

}  // namespace gpuscope::compare
