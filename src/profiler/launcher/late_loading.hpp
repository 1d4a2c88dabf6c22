#pragma once

#include <optional>
#include <string>

#include "profiler/format/settings.hpp"

namespace gpuscope::launcher {

// Loads the recorder into a running process, unless it is there, and has it start. Otherwise gives
// the reason and the remedy, to follow "as".
std::optional<std::string> start_recorder_in(int process, const recording::Settings& settings);

}  // namespace gpuscope::launcher
