#include "compare/runs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compare/run_causes.hpp"
#include "compare/run_doubts.hpp"
#include "compare/step_match.hpp"
#include "diagnose/causes.hpp"

namespace gpuscope::compare {
namespace {

std::optional<double> traced_utilization(const Side& side) {
  if (const diagnose::DeviceUse* const device = side.device()) {
    // A timeline that lost its kernels says nothing of how busy the GPU was.
    const bool lost_kernels = side.diagnosis.limitation && device->utilization == 0;
    return side.diagnosis.steady && !lost_kernels ? device->utilization : std::nullopt;
  }
  const std::string unused(diagnose::words_of(diagnose::Cause::gpu_unused).name);
  return side.finding(unused) == nullptr ? std::nullopt : std::optional(0.0);
}

std::optional<double> logged_utilization(const Side& side) {
  return side.device() == nullptr ? std::nullopt : side.device()->logged_utilization;
}

// Traces where both runs have one, since they leave start-up out; else logs; else what there is.
Maybe<double> compare_utilization(Side& before, Side& after) {
  const bool both_traced = traced_utilization(before) && traced_utilization(after);
  const bool by_logs = !both_traced && logged_utilization(before) && logged_utilization(after);
  for (Side* const side : {&before, &after}) {
    const bool is_traced = !by_logs && traced_utilization(*side);
    side->utilization = is_traced ? traced_utilization(*side) : logged_utilization(*side);
    if (side->utilization) {
      side->utilization_basis = is_traced ? "traced" : "logged";
    }
  }
  if (!before.utilization || !after.utilization) {
    return Missing{fmt::format(
        "the capture {} does not show how busy the GPU was; give a trace of the GPU or an "
        "nvidia-smi log",
        before.utilization ? "after" : "before")};
  }
  if (*before.utilization <= 0) {
    return Missing{"utilization was 0 before, and no gain can be a share of that"};
  }
  return (*after.utilization - *before.utilization) / *before.utilization;
}

// The mean, since a stall in every fourth step is part of the program's time and not of the median.
double time_step(Side& side, std::int64_t steps_joined) {
  const double step_ms =
      side.diagnosis.step.value_or(diagnose::Step{}).mean_ms * static_cast<double>(steps_joined);
  side.steps_joined = steps_joined;
  side.step_ms = step_ms;
  side.kernel_ms = step_ms * traced_utilization(side).value_or(0);
  if (side.items) {
    side.items_per_s = 1e3 * *side.items / step_ms;
  }
  return step_ms;
}

Maybe<double> compare_steps(RunComparison& comparison) {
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
  if (const std::optional<std::string>& doubt = match->doubt) {
    comparison.warnings.push_back(*doubt);
  }
  return time_step(before, match->before_steps) / time_step(after, match->after_steps);
}

// The user's word counts first. Without it, the sign is kernel time that no finding accounts for.
bool has_other_work(const Side& before, const Side& after) {
  constexpr double kSameWork = 1.5;
  if (before.items) {
    return before.items != after.items;
  }
  const auto has_more = [](const Side& one, const Side& other) {
    return one.kernel_ms.value_or(0) - added_kernel_ms(one, other) >
           kSameWork * other.kernel_ms.value_or(0);
  };
  return has_more(before, after) || has_more(after, before);
}

std::string verdict_of(const RunComparison& comparison) {
  const bool is_like_for_like = !comparison.work_changed || comparison.before.items;
  if (!comparison.speedup || !is_like_for_like) {
    return "unclear";
  }
  if (*comparison.speedup > kNoChange) {
    return "better";
  }
  return *comparison.speedup < 1 / kNoChange ? "worse" : "same";
}

RunGate gate_on(const std::string& figure, const Maybe<double>& value, double minimum) {
  // From 50% to 65% is a gain of 30%, whatever the division's last bit says.
  return {figure, minimum, value, value && *value >= minimum - 1e-9};
}

}  // namespace

const diagnose::Finding* Side::finding(const std::string& cause) const {
  const auto found = std::ranges::find(diagnosis.findings, cause, &diagnose::Finding::cause);
  return found == diagnosis.findings.end() ? nullptr : &*found;
}

RunComparison compare_runs(Side before, Side after, const RunOptions& options) {
  // Most of a diagnosis's size, and of no use here.
  before.diagnosis.typical_step.clear();
  after.diagnosis.typical_step.clear();
  double items_ratio = 1;
  if (options.items) {
    std::tie(before.items, after.items) = *options.items;
    items_ratio = options.items->second / options.items->first;
  }
  RunComparison comparison{.speedup_per = options.items ? "item" : "step",
                           .note = options.note,
                           .before = std::move(before),
                           .after = std::move(after)};
  comparison.utilization_gain = compare_utilization(comparison.before, comparison.after);
  comparison.step_speedup = compare_steps(comparison);
  comparison.speedup = comparison.step_speedup.map([&](double one) { return one * items_ratio; });
  comparison.work_changed = has_other_work(comparison.before, comparison.after);
  comparison.verdict = verdict_of(comparison);
  comparison.causes = causes_of(comparison.before, comparison.after);
  comparison.prediction = prediction_of(comparison);
  if (options.min_utilization_gain) {
    comparison.gates.push_back(
        gate_on("utilization_gain", comparison.utilization_gain, *options.min_utilization_gain));
  }
  if (options.min_speedup) {
    comparison.gates.push_back(gate_on("speedup", comparison.speedup, *options.min_speedup));
  }
  add_doubts(comparison);
  return comparison;
}

}  // namespace gpuscope::compare
