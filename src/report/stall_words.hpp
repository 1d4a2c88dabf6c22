#pragma once

#include <vector>

#include "diagnose/diagnosis.hpp"
#include "report/layout.hpp"

namespace gpuscope::report {

// For each of the `most` heaviest kernels that has them, its name and its main stall reasons.
std::vector<Line> stall_lines(const diagnose::Diagnosis& diagnosis, std::size_t most,
                              std::size_t name_letters);

inline constexpr std::string_view kStallsTitle = "What the kernels' threads wait for";
inline constexpr std::string_view kStallsNote =
    "Shares of the threads' time. Some waiting is normal: it costs most in a kernel bound by "
    "latency.";

}  // namespace gpuscope::report
