#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/device_analysis.hpp"

namespace gpuscope::analysis {

// Where in the program most of a cause's time is.
struct Blame {
  std::optional<Where> where;
  std::optional<std::string> place;  // An operator or a range, or else the calls around it.
  Hint hint = Hint::none;
  std::optional<Where> library;
};

// Those of a cause that can be traced to a call.
std::vector<const Slice*> slices_of(const DeviceAnalysis& analysis, Cause cause);

// A moment on the host that stands for this point of the slice.
Ns moment_of(const HostCall& call, const Slice& slice, Ns time_ns);

// Visits moments that are spread evenly over the slices' time, each with the thread and the time on
// the host that it stands for.
void sample_moments(const DeviceAnalysis& analysis, std::span<const Slice* const> slices,
                    const std::function<void(const Slice&, std::uint32_t, Ns)>& visit);

Blame blame(const DeviceAnalysis& analysis, std::span<const Slice* const> slices);
// The thread that likely held Python's interpreter lock during these stalls, if there is one.
std::optional<Blame> blame_another_thread(const DeviceAnalysis& analysis,
                                          std::span<const Slice* const> slices);
// Where one thread was for most of `spans`.
Blame blame(const DeviceAnalysis& analysis, std::uint32_t thread, std::span<const Span> spans);

}  // namespace gpuscope::analysis
