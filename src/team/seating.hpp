#pragma once

#include <optional>
#include <string>
#include <vector>

#include "team/messages.hpp"

namespace gpuscope::team {

// The cards that this process may use, asked for in a child: CUDA does not survive a fork.
Maybe<std::vector<Card>> take_census(double timeout_s);

// Gives each rank that said hello a card of its own, or the CPU, and a turn on its host. Throws
// UsageError if the job cannot run at all.
std::vector<Maybe<Welcome>> seat_ranks(const std::vector<std::optional<Hello>>& hellos,
                                       const std::string& job);

}  // namespace gpuscope::team
