#pragma once

#include <map>
#include <optional>
#include <span>

#include "analysis/lines/blame.hpp"

namespace gpuscope::analysis {

// What ran, or what the host was launching or waiting for. It may be kNone.
Index work_behind(const DeviceAnalysis& analysis, const Slice& slice);

// How much of the slices' time each operation has, by that work.
std::map<std::uint32_t, Ns> time_by_operation(const DeviceAnalysis& analysis,
                                              std::span<const Slice* const> slices);

// By the lines of those operations, which for a backward pass are the forward pass's. Nothing
// unless most of the time has one.
std::optional<Blame> blame_operators(const DeviceAnalysis& analysis,
                                     std::span<const Slice* const> slices);
std::optional<Blame> blame_operators(const Operators& operators,
                                     const std::map<std::uint32_t, Ns>& times_ns);

}  // namespace gpuscope::analysis
