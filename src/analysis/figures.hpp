#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/device_analysis.hpp"
#include "analysis/phases/rare_stalls.hpp"

namespace gpuscope::analysis {

// What was measured of timelines or of counters, before any rule has spoken.
struct Figures {
  Diagnosis diagnosis;       // Without findings, and with only the warnings of these figures.
  std::size_t timeline = 0;  // The subject's, in the trace.
  std::unique_ptr<trace::Timeline> launches;  // Counters, laid end to end.
  std::unique_ptr<Run> run;
  std::unique_ptr<DeviceAnalysis> device;  // Null if nothing ran on a GPU.
  double most_straggler_speedup = HUGE_VAL;
  bool shows_the_gpu = true;
  std::optional<RareStalls> rare_stalls;
};

// Where there are several devices, sees each while it is in memory.
using OnDevice = std::function<void(const DeviceAnalysis&)>;

// Throws UsageError for bounds outside the capture.
Figures figures_of(const trace::Trace& trace, const Bounds& bounds, const SavedCards& saved,
                   const OnDevice& on_device);

}  // namespace gpuscope::analysis
