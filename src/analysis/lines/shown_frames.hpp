#pragma once

#include <vector>

#include "analysis/trace/trace.hpp"

namespace gpuscope::analysis {

struct ShownFrame {
  trace::FrameId frame = 0;
  bool is_users = false;
  bool is_framework = false;
};

// Those of a stack that are worth drawing, outermost first. The framework's frames only pass a
// call on, unless nothing else follows them.
std::vector<ShownFrame> shown_frames(const trace::Timeline& timeline, trace::FrameId stack);

}  // namespace gpuscope::analysis
