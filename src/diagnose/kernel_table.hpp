#pragma once

#include <vector>

#include "diagnose/diagnosis.hpp"
#include "diagnose/study.hpp"

namespace gpuscope::diagnose {

// Every kernel of the timeline over the whole capture, heaviest first.
std::vector<Kernel> kernel_table(const Run& run, const std::optional<Span>& steady = std::nullopt);

}  // namespace gpuscope::diagnose
