#pragma once

#include <vector>

#include "analysis/diagnosis.hpp"

namespace gpuscope::analysis::source {

// The user's lines that a diagnosis points to, each once, and the main finding's first.
std::vector<Where> pointed_lines(const Diagnosis& diagnosis);

}  // namespace gpuscope::analysis::source
