#pragma once

#include "fleet/entrant.hpp"
#include "fleet/fleet.hpp"

namespace gpuscope::fleet {

// Nothing if none of them ran in a job. Of several jobs' collectives, the slowest count.
std::optional<Joint> joint_of(const std::vector<Entrant>& entrants);

}  // namespace gpuscope::fleet
