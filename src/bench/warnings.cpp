#include "bench/warnings.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace gpuscope::bench {

std::vector<std::string> warnings_about(const Case& result) {
  constexpr double kUnsteadyError = 0.1;
  const std::string name = fmt::format("{} {}", result.section, result.name);
  std::vector<std::string> warnings;
  if (result.value && result.upper_bound && result.is_above_bound()) {
    warnings.push_back(fmt::format(
        "{} read {} {}, above the {} that the card's own clocks and widths allow; unless it is "
        "overclocked, do not trust the figure",
        name, format_significant(*result.value), result.unit.value_or(""),
        format_significant(*result.upper_bound)));
  }
  // A burn's rate may well drift, which is what its chart is for. The crossover's verdict allows
  // for the noise of its many short figures.
  if (result.section != "burn" && result.section != "crossover" && result.relative_error &&
      *result.relative_error > kUnsteadyError) {
    warnings.push_back(fmt::format(
        "{} is uncertain by {:.0f}%, as when other programs share the machine; stop them, or take "
        "more samples with --iters",
        name, 100 * *result.relative_error));
  }
  return warnings;
}

std::vector<std::string> throttle_warnings(const std::vector<std::string>& throttle_reasons) {
  std::vector<std::string> warnings;
  for (const std::string& reason : throttle_reasons) {
    if (telemetry::is_fault(reason)) {
      warnings.push_back(fmt::format(
          "the card slowed itself down ({}); check its cooling and power supply", reason));
    }
  }
  return warnings;
}

}  // namespace gpuscope::bench
