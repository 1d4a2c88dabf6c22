#pragma once

#include "analysis/trace/trace.hpp"

namespace gpuscope::analysis {

// The trace with each recording's records moved to when they would have been with no recorder, by a
// replay. Each burst keeps its start. It takes the trace over, since a copy may not fit.
trace::Trace without_recorder_cost(trace::Trace trace);

// How much that took out, as a share of the traced time from the GPU's first work on.
double recorder_share(const trace::Timeline& timeline);

// A moment as it was recorded, and the reverse. Ranks share only the recorded clock.
trace::Ns with_recorder_ns(const trace::Timeline& timeline, trace::Ns time_ns);
trace::Ns without_recorder_ns(const trace::Timeline& timeline, trace::Ns recorded_ns);

}  // namespace gpuscope::analysis
