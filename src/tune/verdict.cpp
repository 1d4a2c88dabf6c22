#include "tune/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace gpuscope::tune {
namespace {

// Less is not worth a line in someone's script.
constexpr double kLeastSpeedup = 1.05;

// With no comparison, only what cannot alter a result is safe, and a library's own switches.
bool may_go_unchecked(const Selection& changes) {
  return std::ranges::all_of(changes, [](const auto& entry) {
    const Change& change = *entry.second;
    return change.effect == Effect::none ||
           (!change.variables.empty() && !change.lowers_precision());
  });
}

}  // namespace

bool is_proved(const Speedup& speedup) { return speedup.value >= kLeastSpeedup && speedup.low > 1; }

bool is_undecided(const Speedup& speedup) {
  return speedup.value >= kLeastSpeedup && speedup.low <= 1;
}

void set_speedup(Gain& gain, const Speedup& speedup, double before_s, double one_time_s) {
  // Less is within the noise of a start.
  constexpr double kLeastCostS = 1;
  const double after_s = before_s / speedup.value;
  gain.speedup = speedup.value;
  gain.speedup_low = speedup.low;
  gain.speedup_high = speedup.high;
  gain.step_ms = 1e3 * after_s;
  gain.one_time_s = one_time_s < kLeastCostS ? 0 : one_time_s;
  if (is_proved(speedup)) {
    gain.repaid_after_steps = std::llround(std::ceil(*gain.one_time_s / (before_s - after_s)));
  }
}

std::optional<std::string> why_not_to_keep(const Gain& gain, const Selection& changes,
                                           std::optional<std::int64_t> planned_steps) {
  if (gain.agrees == false) {
    return "its results differ";
  }
  if (gain.speedup_high < 1) {
    return "it is slower";
  }
  if (!gain.repaid_after_steps) {
    return gain.speedup >= kLeastSpeedup ? "its gain is within the noise" : "it gains less than 5%";
  }
  if (!gain.agrees && !may_go_unchecked(changes)) {
    return "its results could not be compared";
  }
  if (planned_steps && gain.repaid_after_steps > planned_steps) {
    return fmt::format("the program's {} do not repay it", counted(*planned_steps, "step"));
  }
  return std::nullopt;
}

std::string reason_for_keeping(const Gain& gain) {
  if (!gain.agrees) {
    return "it is faster; its results could not be compared";
  }
  return gain.lowers_precision ? "it is faster, and its error is what its precision explains"
                               : "it is faster, with the same results";
}

}  // namespace gpuscope::tune
