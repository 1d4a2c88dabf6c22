#pragma once

#include <deque>
#include <vector>

#include "analysis/diagnosis.hpp"
#include "analysis/exploration/exploration.hpp"
#include "analysis/graph/attribution.hpp"
#include "analysis/operators/saved_cards.hpp"
#include "analysis/phases/steady.hpp"

namespace gpuscope::analysis {

struct Outcome {
  Diagnosis diagnosis;
  // For an exported trace: the subject's timeline, its steps, and what its time went to.
  std::size_t timeline = 0;
  std::vector<Span> steps;
  std::deque<Slice> slices;
  exploration::Exploration exploration;
};

// A recording should have been through without_recorder_cost(). Throws UsageError for bounds
// outside the capture.
Outcome diagnose(const trace::Trace& trace, const Bounds& bounds, const SavedCards& saved = {});

}  // namespace gpuscope::analysis
