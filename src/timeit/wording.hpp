#pragma once

#include <string>

#include "timeit/evidence.hpp"
#include "timeit/timeit.hpp"

namespace gpuscope::timeit {

// "41.0 ns", "20.1 ms".
std::string format_ms(double ms);

std::string line_of(const Timing& timing, const Evidence& evidence);
std::string line_of(const Comparison& comparison);

}  // namespace gpuscope::timeit
