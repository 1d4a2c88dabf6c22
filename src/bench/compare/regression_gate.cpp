#include "bench/compare/regression_gate.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/evidence.hpp"

namespace gpuscope::compare {
namespace {

using bench::BenchResult;
using bench::Case;

void judge_figures(const Comparison& comparison, Gate& gate) {
  for (const Figure& figure : comparison.figures) {
    if (figure.is_revised) {
      // What a new kernel gains would hide what the device has lost.
      gate.unjudged.push_back(fmt::format(
          "the two versions of gpuscope run {} differently; measure both with one version",
          figure.id));
    } else if (figure.regression > gate.max_regression + 1e-12) {
      gate.failures.push_back(fmt::format(
          "{} is {:.1f}% worse{}", figure.id, 100 * figure.regression,
          figure.verdict == Change::worse ? "" : ", and too noisy to show that it is not"));
    } else if (figure.regression_at_worst > gate.max_regression + 1e-12) {
      gate.failures.push_back(
          fmt::format("{} is so uncertain that it may be {:.1f}% worse; raise --iters, or stop "
                      "other programs",
                      figure.id, 100 * figure.regression_at_worst.value_or(0)));
    }
  }
}

// A figure that vanished may have got any amount worse.
void judge_left_out(const Comparison& comparison, const BenchResult& before,
                    const BenchResult& after, Gate& gate) {
  for (const LeftOut& figure : comparison.not_compared) {
    const std::string id = figure.id.substr(0, figure.id.rfind(kSustainedEnding));
    const Case* const was = before.figure(id);
    const auto now = std::ranges::find(after.cases, id, &Case::id);
    if (was == nullptr || was->value <= 0 || (now != after.cases.end() && now->is_fault())) {
      continue;
    }
    if (now == after.cases.end() || !now->ok() || !(now->value > 0) || id != figure.id) {
      gate.failures.push_back(fmt::format("{} has no figure any more", figure.id));
    } else if (now->shrunk_from && now->is_shrunk_for_memory()) {
      gate.failures.push_back(
          fmt::format("{} shrank from {} to {}", id, *now->shrunk_from, now->workload));
    } else {
      gate.unjudged.push_back(fmt::format(
          "{} cannot be compared, as {}; run both alike, or leave it out with --skip {}", id,
          figure.reason, was->section));
    }
  }
}

void judge_runs(const BenchResult& before, const BenchResult& after, Gate& gate) {
  for (const Case& one : after.cases) {
    if (one.is_fault()) {
      gate.failures.push_back(
          fmt::format("{} {}", one.id(),
                      one.status == bench::CaseStatus::failed ? "failed" : "gave a wrong result"));
    }
  }
  if (!bench::has_finished(after) && std::ranges::none_of(after.cases, &Case::is_fault)) {
    gate.failures.emplace_back("the second run did not finish");
  }
  if (const std::optional<std::string>& reason = after.meta.fallback_reason) {
    gate.failures.push_back(
        fmt::format("the second run measured the CPU in place of a GPU ({}); fix that, or ask for "
                    "--device cpu",
                    *reason));
  }
  if (!bench::has_finished(before)) {
    gate.unjudged.emplace_back("the first run did not finish; measure the baseline again");
  }
}

}  // namespace

Gate regression_gate(const Comparison& comparison, const BenchResult& before,
                     const BenchResult& after, const Options& options) {
  Gate gate{options.max_regression.value_or(0)};
  judge_figures(comparison, gate);
  judge_left_out(comparison, before, after, gate);
  judge_runs(before, after, gate);
  const auto has_figure_of = [&](const std::string& section) {
    return std::ranges::any_of(comparison.figures, [&](const Figure& figure) {
      return figure.id.starts_with(section + ".");
    });
  };
  for (const std::string& section : options.only) {
    if (!has_figure_of(section) && std::ranges::count(options.skip, section) == 0) {
      gate.unjudged.push_back(
          fmt::format("there is no figure to judge in {}; run that section in both", section));
    }
  }
  if (comparison.figures.empty() && gate.unjudged.empty()) {
    gate.unjudged.emplace_back(
        "there is no figure to judge; run the same sections at the same sizes");
  }
  return gate;
}

}  // namespace gpuscope::compare
