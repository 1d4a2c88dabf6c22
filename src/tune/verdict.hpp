#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tune/change.hpp"
#include "tune/speedup.hpp"
#include "tune/tuning.hpp"

// Whether what was measured of a change is reason to keep it.
namespace gpuscope::tune {

bool is_proved(const Speedup& speedup);
bool is_undecided(const Speedup& speedup);  // More runs may prove it.

// `before_s` is a step without the change.
void set_speedup(Gain& gain, const Speedup& speedup, double before_s, double one_time_s);

std::optional<std::string> why_not_to_keep(const Gain& gain, const Selection& changes,
                                           std::optional<std::int64_t> planned_steps);

std::string reason_for_keeping(const Gain& gain);

}  // namespace gpuscope::tune
