#pragma once

#include <string>

#include "analysis/run.hpp"
#include "render/chrome_trace/event_writer.hpp"

namespace gpuscope::render {

// The frames and operators of a recording, which has none as ranges, with an arrow from each
// operator to its launch. Their category is gpuscope's own: as PyTorch's they would be read back
// as the cost of its profiler.
void add_program(const analysis::Run& run, const std::string& prefix, EventWriter& events);

}  // namespace gpuscope::render
