#pragma once

#include <cstddef>

#include "analysis/device_analysis.hpp"
#include "analysis/exploration/tables.hpp"

namespace gpuscope::analysis::exploration {

// The part of `span` around `focus_ns` that has about `most_events` events at most.
Span affordable_part(const DeviceAnalysis& analysis, Span span, Ns focus_ns,
                     std::size_t most_events);

// From the first launch of its work on. A host that keeps the GPU busy may be steps ahead of it.
Span with_launches(const DeviceAnalysis& analysis, Span span);

// Adds every event of `span` to the device's tracks, later by `shift_ns`.
void add_tracks(const DeviceAnalysis& analysis, Span span, Ns shift_ns, Tables& tables,
                Device& device);

}  // namespace gpuscope::analysis::exploration
