#pragma once

#include <optional>

#include "analysis/rules/evidence.hpp"

namespace gpuscope::analysis {

// For a running program of which no work on the GPU was recorded: a host stall, by the card's
// utilization and the stack samples alone.
std::optional<Finding> host_stall_from_outside(const Evidence& evidence);

}  // namespace gpuscope::analysis
