#pragma once

#include <vector>

#include "analysis/device_analysis.hpp"
#include "analysis/exploration/exploration.hpp"

// The whole run in brief, and the parts of it that are worth every event.
namespace gpuscope::analysis::exploration {

std::vector<Bin> bins_of(const DeviceAnalysis& analysis);

// Of many, the longest.
std::vector<NamedTime> phases_of(const DeviceAnalysis& analysis);

// Of many, the slowest of each few in a row.
std::vector<Span> steps_of(const DeviceAnalysis& analysis);

struct Window : NamedTime {
  Ns focus_ns = 0;  // What must be kept, if not all of it can be.
};

// In order of their worth, and apart.
std::vector<Window> windows_of(const DeviceAnalysis& analysis);

}  // namespace gpuscope::analysis::exploration
