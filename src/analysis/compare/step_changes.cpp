#include "analysis/compare/step_changes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

namespace gpuscope::compare {
namespace {

using analysis::PerStep;
using analysis::StepLine;
using analysis::StepOperator;

PerStep scaled_to(PerStep table, double step_ms) {
  const double factor = step_ms / table.ms;
  for (StepLine& line : table.lines) {
    line.gpu_ms *= factor;
    line.idle_ms *= factor;
  }
  for (StepOperator& one : table.ops) {
    one.gpu_ms *= factor;
  }
  return table;
}

double ms_of(const StepLine& line) { return line.gpu_ms + line.idle_ms; }
double ms_of(const StepOperator& one) { return one.gpu_ms; }

template <class Row>
void sort_by_change(std::vector<RowPair<Row>>& changes) {
  std::ranges::stable_sort(changes, std::greater{}, [](const RowPair<Row>& change) {
    return std::abs(ms_of(change.after.value_or(Row{})) - ms_of(change.before.value_or(Row{})));
  });
}

int number_of(const StepLine& line) { return line.where ? line.where->line : 0; }

// An edit moves the lines below it. So a function's lines are paired in their order, as a diff
// would, by the operators that they call and then by their numbers. One that launches work is
// never paired with one that does not.
void align(std::span<const StepLine> before, std::span<const StepLine> after,
           std::vector<RowPair<StepLine>>& changes) {
  const auto likeness = [&](std::size_t one, std::size_t other) {
    const StepLine& first = before[one];
    const StepLine& second = after[other];
    if ((first.gpu_ms > 0) != (second.gpu_ms > 0)) {
      return 0;
    }
    return 1 + (first.called && first.called == second.called ? 4 : 0) +
           (number_of(first) == number_of(second) ? 1 : 0);
  };
  std::vector best(before.size() + 1, std::vector<int>(after.size() + 1));
  for (std::size_t one = before.size(); one-- > 0;) {
    for (std::size_t other = after.size(); other-- > 0;) {
      best[one][other] = std::max({best[one + 1][other], best[one][other + 1],
                                   best[one + 1][other + 1] + likeness(one, other)});
    }
  }
  for (std::size_t one = 0, other = 0; one < before.size() || other < after.size();) {
    if (one < before.size() && best[one][other] == best[one + 1][other]) {
      changes.push_back({before[one++], std::nullopt});
    } else if (one == before.size() || best[one][other] == best[one][other + 1]) {
      changes.push_back({std::nullopt, after[other++]});
    } else {
      changes.push_back({before[one++], after[other++]});
    }
  }
}

std::string file_name_of(const StepLine& line) {
  return line.where ? line.where->file.substr(line.where->file.rfind('/') + 1) : "";
}

std::vector<RowPair<StepLine>> line_changes(const PerStep& before, const PerStep& after) {
  const std::array sides{&before.lines, &after.lines};
  std::array<std::set<std::string>, 2> files;
  for (std::size_t side = 0; side < 2; ++side) {
    std::ranges::transform(*sides.at(side), std::inserter(files.at(side), files.at(side).end()),
                           file_name_of);
  }
  std::map<std::pair<std::string, std::string>, std::array<std::vector<StepLine>, 2>> functions;
  for (std::size_t side = 0; side < 2; ++side) {
    for (const StepLine& line : *sides.at(side)) {
      // A file that one side alone has may be a renamed copy, as train_fast.py is.
      const std::string file =
          files.at(1 - side).contains(file_name_of(line)) ? file_name_of(line) : "";
      functions[{file, line.where ? line.where->function : ""}].at(side).push_back(line);
    }
  }
  std::vector<RowPair<StepLine>> changes;
  for (auto& [function, lines] : functions) {
    std::ranges::sort(lines[0], {}, number_of);
    std::ranges::sort(lines[1], {}, number_of);
    align(lines[0], lines[1], changes);
  }
  sort_by_change(changes);
  return changes;
}

std::vector<RowPair<StepOperator>> operator_changes(const PerStep& before, const PerStep& after) {
  std::map<std::pair<std::string, bool>, RowPair<StepOperator>> by_name;
  for (const StepOperator& one : before.ops) {
    by_name[{one.name, one.backward}].before = one;
  }
  for (const StepOperator& one : after.ops) {
    by_name[{one.name, one.backward}].after = one;
  }
  std::vector<RowPair<StepOperator>> changes;
  changes.reserve(by_name.size());
  for (const auto& [name, change] : by_name) {
    changes.push_back(change);
  }
  sort_by_change(changes);
  return changes;
}

bool has_operators(const analysis::Diagnosis& diagnosis) {
  return diagnosis.summary.operator_coverage > 0.5;
}

}  // namespace

std::optional<StepChanges> step_changes(const analysis::Diagnosis& before, double before_ms,
                                        const analysis::Diagnosis& after, double after_ms) {
  if (!before.per_step || !after.per_step || before.per_step->ms <= 0 || after.per_step->ms <= 0) {
    return std::nullopt;
  }
  const PerStep first = scaled_to(*before.per_step, before_ms);
  const PerStep second = scaled_to(*after.per_step, after_ms);
  // A kernel on one side and its operator on the other would pass for a change.
  return StepChanges{line_changes(first, second),
                     has_operators(before) == has_operators(after)
                         ? std::optional(operator_changes(first, second))
                         : std::nullopt};
}

}  // namespace gpuscope::compare
