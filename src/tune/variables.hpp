#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/diagnosis.hpp"
#include "tune/change.hpp"

// The changes that variables make, which need no script.
namespace gpuscope::tune {

// Those whose values decide on a change.
std::vector<std::string> performance_variables();

// `values` has those of them that are set.
std::vector<Change> variable_changes(const std::map<std::string, std::string>& values,
                                     const analysis::Diagnosis& diagnosis);

}  // namespace gpuscope::tune
