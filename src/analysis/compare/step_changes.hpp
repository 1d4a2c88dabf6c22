#pragma once

#include <optional>
#include <vector>

#include "analysis/diagnosis.hpp"

// What became of each line and each operator of a step.
namespace gpuscope::compare {

// It has one side at least.
template <class Row>
struct RowPair {
  std::optional<Row> before;
  std::optional<Row> after;
};

// The largest change comes first.
struct StepChanges {
  std::vector<RowPair<analysis::StepLine>> lines;
  std::optional<std::vector<RowPair<analysis::StepOperator>>>
      ops;                   // Unless one side alone has them.
  bool is_per_item = false;  // Otherwise the times are those of a step.
};

// Each side is scaled to a step of the given length, which may be several of its own. Nothing if
// either has no table of a step.
std::optional<StepChanges> step_changes(const analysis::Diagnosis& before, double before_ms,
                                        const analysis::Diagnosis& after, double after_ms);

}  // namespace gpuscope::compare
