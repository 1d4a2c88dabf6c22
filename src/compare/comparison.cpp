#include "compare/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "support/text.hpp"

namespace gpuscope::compare {
namespace {

using bench::BenchResult;
using bench::Case;

bool among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// A run's own interval knows nothing of what changes between runs: the kernel that won, the clocks,
// the host's mood. This is the least that a figure is taken to move by.
double least_error(const BenchResult& run, const Case& one) {
  if (one.name.ends_with("pageable") || one.section == "crossover" ||
      among(one.name, {"kernel_launch", "graph_launch", "launch_and_sync"})) {
    return 0.1;
  }
  if (run.meta.legacy || !run.system.gpu_name ||
      among(one.section, {"pcie", "overlap", "launch", "maxbatch", "maxseq", "cpu"})) {
    return 0.03;
  }
  return among(one.section, {"bandwidth", "gemm", "rect", "activations", "accuracy"}) ? 0.007
                                                                                      : 0.015;
}

// With how far its interval reaches each way, as logarithms of a factor.
struct Measurement {
  double value;
  double down;
  double up;
};

Measurement measurement_of(const BenchResult& run, const Case& one) {
  const double value = one.value.value_or(0);
  const double least = least_error(run, one);
  return {value, std::max(least, std::log(value / one.ci_low.value_or(value))),
          std::max(least, std::log(one.ci_high.value_or(value) / value))};
}

Figure figure_of(const std::string& id, const Case& like, Measurement before, Measurement after) {
  const double ratio = after.value / before.value;
  // The two runs' errors are independent.
  Figure figure{.id = id,
                .unit = like.unit.value_or(""),
                .higher_is_better = like.higher_is_better.value_or(true),
                .before = before.value,
                .after = after.value,
                .ratio = ratio,
                .ratio_low = ratio / std::exp(std::hypot(after.down, before.up)),
                .ratio_high = ratio * std::exp(std::hypot(after.up, before.down))};
  figure.regression = figure.higher_is_better ? 1 - ratio : ratio - 1;
  if (figure.ratio_low > 1 || figure.ratio_high < 1) {
    figure.verdict = figure.regression > 0 ? Change::worse : Change::better;
  }
  return figure;
}

// A workload from GPU-ML-Bench is a list of facts, each of which ours would spell out too.
bool states_all_of(const std::string& workload, const std::string& facts) {
  const auto as_words = [](const std::string& text) {
    std::string spaced = " ";
    for (const std::string& word : split(text, " ,;")) {
      spaced += word + " ";
    }
    return spaced;
  };
  return std::ranges::all_of(split(facts, ";"),
                             [words = as_words(workload), &as_words](const std::string& fact) {
                               return words.find(as_words(fact)) != std::string::npos;
                             });
}

// A CPU runs smaller sizes than a GPU, whether or not a report says which.
std::optional<std::string> obstacle(const Case* before, const Case* after, bool cpu_against_gpu) {
  if (before == nullptr || after == nullptr) {
    return fmt::format("it is only in the {} run", before == nullptr ? "second" : "first");
  }
  for (const auto& [one, which] : {std::pair{before, "first"}, {after, "second"}}) {
    if (!one->ok() || one->value.value_or(0) <= 0) {
      return fmt::format("the {} run has no figure: {}", which, one->reason.value_or("it is 0"));
    }
  }
  if (before->unit != after->unit) {
    return fmt::format("the units differ: {} against {}", before->unit.value_or(""),
                       after->unit.value_or(""));
  }
  if (!same_work(*before, *after) || (cpu_against_gpu && before->workload != after->workload)) {
    const auto sizes = [](const Case& one) {
      return one.workload.empty() ? "a size that was not recorded" : one.workload;
    };
    return fmt::format("the sizes differ: {} against {}", sizes(*before), sizes(*after));
  }
  return std::nullopt;
}

const Case* find_case(const BenchResult& run, const std::string& id) {
  const auto found = std::ranges::find(run.cases, id, &Case::id);
  return found == run.cases.end() ? nullptr : &*found;
}

std::vector<std::string> chosen_ids(const BenchResult& before, const BenchResult& after,
                                    const Options& options) {
  const auto has = [](const std::vector<std::string>& list, const std::string& word) {
    return std::ranges::find(list, word) != list.end();
  };
  std::vector<std::string> ids;
  for (const BenchResult* run : {&before, &after}) {
    for (const Case& one : run->cases) {
      if ((options.only.empty() || has(options.only, one.section)) &&
          !has(options.skip, one.section) && !has(ids, one.id())) {
        ids.push_back(one.id());
      }
    }
  }
  return ids;
}

// A figure that vanished has not got slower, but must not pass for that.
std::vector<std::string> gate_failures(const Comparison& comparison, const BenchResult& before,
                                       const BenchResult& after, double limit) {
  std::vector<std::string> failures;
  for (const Figure& figure : comparison.figures) {
    if (figure.verdict == Change::worse && figure.regression > limit + 1e-12) {
      failures.push_back(fmt::format("{} is {:.1f}% worse", figure.id, 100 * figure.regression));
    }
  }
  for (const LeftOut& figure : comparison.not_compared) {
    const Case* const now = find_case(after, figure.id);
    if (before.figure(figure.id) != nullptr && now != nullptr && !now->ok() && !now->is_fault()) {
      failures.push_back(fmt::format("{} has no figure any more", figure.id));
    }
  }
  for (const Case& one : after.cases) {
    if (one.is_fault()) {
      failures.push_back(
          fmt::format("{} {}", one.id(),
                      one.status == bench::CaseStatus::failed ? "failed" : "gave a wrong result"));
    }
  }
  if (after.meta.status != bench::Progress::complete &&
      after.meta.status != bench::Progress::failed) {
    failures.emplace_back("the second run did not finish");
  }
  return failures;
}

std::vector<std::string> doubts_of(const Comparison& comparison, double limit) {
  std::vector<std::string> doubts;
  for (const Figure& figure : comparison.figures) {
    if (figure.verdict == Change::same && figure.regression > limit) {
      doubts.push_back(fmt::format("{} reads {:.1f}% worse, but is too noisy to tell", figure.id,
                                   100 * figure.regression));
    }
  }
  return doubts;
}

}  // namespace

std::string name_of(Change change) {
  constexpr std::array kNames{"same", "better", "worse"};
  return kNames.at(static_cast<std::size_t>(change));
}

bool same_work(const Case& one, const Case& other) {
  // Only our own cases have been checked, and they always describe their workload in full.
  if (one.check && other.check) {
    return one.workload == other.workload;
  }
  if ((one.shrunk_from && other.workload.empty()) || (other.shrunk_from && one.workload.empty())) {
    return false;
  }
  return states_all_of(one.workload, other.workload) || states_all_of(other.workload, one.workload);
}

Comparison compare_runs(const BenchResult& before, const BenchResult& after,
                        const Options& options) {
  constexpr double kSustainedError = 0.015;
  Comparison comparison{.differences = differences_of(before, after)};
  for (const std::string& id : chosen_ids(before, after, options)) {
    const Case* const was = find_case(before, id);
    const Case* const is = find_case(after, id);
    if (const auto reason = obstacle(was, is, !before.system.gpu_name != !after.system.gpu_name)) {
      comparison.not_compared.push_back({id, *reason});
      continue;
    }
    comparison.figures.push_back(
        figure_of(id, *is, measurement_of(before, *was), measurement_of(after, *is)));
    // After a burst, the rate under the power limit is a figure of its own.
    if (was->sustained && is->sustained && was->sustained->value > 0 && is->timing &&
        is->timing->bursts > 0) {
      comparison.figures.push_back(figure_of(
          id + ".sustained", *is, {was->sustained->value, kSustainedError, kSustainedError},
          {is->sustained->value, kSustainedError, kSustainedError}));
    }
  }
  if (before.meta.legacy || after.meta.legacy) {
    comparison.warnings.emplace_back(
        "GPU-ML-Bench recorded no intervals and few sizes: its figures are taken as good to 3%, "
        "and as of the same size unless it says otherwise");
  }
  for (const auto& [run, which] : {std::pair{&before, "first"}, {&after, "second"}}) {
    for (const bench::Problem& problem : run->health.problems) {
      comparison.warnings.push_back(
          fmt::format("the {} run's device is degraded: {}", which, problem.evidence));
    }
  }
  if (const auto limit = options.max_regression) {
    comparison.gate = Gate{*limit, gate_failures(comparison, before, after, *limit),
                           doubts_of(comparison, *limit)};
  }
  return comparison;
}

}  // namespace gpuscope::compare
