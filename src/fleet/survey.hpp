#pragma once

#include "fleet/fleet.hpp"
#include "fleet/gather.hpp"

namespace gpuscope::fleet {

// With fewer, it cannot be told which is the odd one.
inline constexpr std::size_t kFewestJudged = 3;

// Groups the cards by model, and finds those that are slower than the rest of their group.
Fleet survey(Gathered gathered);

}  // namespace gpuscope::fleet
