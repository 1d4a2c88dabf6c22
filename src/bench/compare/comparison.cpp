#include "bench/compare/comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"
#include "bench/compare/regression_gate.hpp"

namespace gpuscope::compare {
namespace {

using bench::BenchResult;
using bench::Case;

bool among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

// A run's own interval knows nothing of what changes between runs: the kernel that won, the clocks,
// the host's load. This is the least that a figure is taken to move by.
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

// With how far its own interval reaches each way, and the least that counts, as logarithms.
struct Measurement {
  double value = 0;
  double down = 0;
  double up = 0;
  double least = 0;

  bool operator==(const Measurement&) const = default;
};

Measurement measurement_of(const BenchResult& run, const Case& one) {
  const double value = one.value.value_or(0);
  return {value, std::log(value / one.ci_low.value_or(value)),
          std::log(one.ci_high.value_or(value) / value), least_error(run, one)};
}

// A run is as fast as itself, however noisy.
std::optional<double> regression_at_worst(const Figure& figure, const Measurement& before,
                                          const Measurement& after) {
  const double reach = figure.higher_is_better ? std::hypot(after.down, before.up)
                                               : std::hypot(after.up, before.down);
  if (before == after || reach <= std::hypot(before.least, after.least)) {
    return std::nullopt;
  }
  return figure.higher_is_better ? 1 - figure.ratio / std::exp(reach)
                                 : figure.ratio * std::exp(reach) - 1;
}

Figure figure_of(const std::string& id, const Case& was, const Case& is, Measurement before,
                 Measurement after) {
  const double ratio = after.value / before.value;
  // The two runs' errors are independent.
  const auto joined = [&](double of_after, double of_before) {
    return std::exp(std::hypot(std::max(after.least, of_after), std::max(before.least, of_before)));
  };
  Figure figure{.id = id,
                .unit = is.unit.value_or(""),
                .higher_is_better = is.higher_is_better.value_or(true),
                .before = before.value,
                .after = after.value,
                .ratio = ratio,
                .ratio_low = ratio / joined(after.down, before.up),
                .ratio_high = ratio * joined(after.up, before.down),
                .is_revised = was.revision != is.revision};
  figure.regression = figure.higher_is_better ? 1 - ratio : ratio - 1;
  figure.regression_at_worst = regression_at_worst(figure, before, after);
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
        figure_of(id, *was, *is, measurement_of(before, *was), measurement_of(after, *is)));
    // After a burst, the rate under the power limit is a figure of its own.
    if (!was->sustained || was->sustained->value <= 0 || !is->timing || is->timing->bursts == 0) {
      continue;
    }
    const std::string sustained_id = id + std::string(kSustainedEnding);
    if (is->sustained) {
      comparison.figures.push_back(figure_of(
          sustained_id, *was, *is, {.value = was->sustained->value, .least = kSustainedError},
          {.value = is->sustained->value, .least = kSustainedError}));
    } else {
      comparison.not_compared.push_back({sustained_id, "it is only in the first run"});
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
  if (options.max_regression) {
    comparison.gate = regression_gate(comparison, before, after, options);
  }
  return comparison;
}

}  // namespace gpuscope::compare
