#pragma once

#include <cstdint>
#include <vector>

#include "analysis/run.hpp"

namespace gpuscope::analysis {

// A thread was within this stack, which may be of a recording's shapes.
struct StackSpan : Span {
  std::uint32_t thread = 0;
  const trace::Timeline* timeline = nullptr;
  trace::FrameId stack = 0;
};

// One call of an operator that launched work.
struct OperatorSpan : Span {
  std::uint32_t thread = 0;
  Index activity = kNone;  // Its first.
};

// Each thread's are in order and apart.
struct HostActivity {
  std::vector<StackSpan> stacks;
  std::vector<OperatorSpan> operators;
};

// What the threads that feed the GPU did, as a timeline shows it. Stacks are sampled. A recording
// has few for its launches, which get those of the same launches in a step that has them.
HostActivity host_activity(const Run& run, Span span);

}  // namespace gpuscope::analysis
