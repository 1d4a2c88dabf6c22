#pragma once

#include "os/line_socket.hpp"

namespace gpuscope::team {

// Carries a rank's letters through MPI, and runs a CPU's collectives, until it is told to stop.
// It has a process of its own because MPI may hang, may abort, and does not suit one that forks.
void run_courier(os::LineSocket& parent, int expected_ranks);

}  // namespace gpuscope::team
