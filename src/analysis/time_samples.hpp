#pragma once

#include <cstdint>
#include <vector>

#include "analysis/device_analysis.hpp"

namespace gpuscope::analysis {

// All of the steady part's time that has one place in the program, one operator, one kernel and
// one cause: a row of a profile, as pprof has them.
struct TimeSample {
  Site site;
  std::uint32_t operation = 0;
  bool has_shapes = false;
  trace::NameId kernel = 0;  // 0 for idle time.
  Cause cause = Cause::work;
  bool is_idle = false;
  double ns = 0;
  double in_steps_ns = 0;  // The part that lies in the longest loop's steps.
  std::int64_t launches = 0;
  // These three are of the work whose limit is known.
  double flops = 0;
  double bytes = 0;
  double limit_ns = 0;
};

// Heaviest first. Work is summed, so streams that overlap count twice. Idle time goes to the lines
// that the host was on, which but for a launch's are sampled as a finding's line is.
std::vector<TimeSample> time_samples(const DeviceAnalysis& analysis);

// The same of all the work whose shapes are known, also outside the steady part.
std::vector<TimeSample> samples_with_shapes(const DeviceAnalysis& analysis);

// Nothing without steps.
std::optional<PerStep> per_step_table(const DeviceAnalysis& analysis,
                                      const std::vector<TimeSample>& samples);

}  // namespace gpuscope::analysis
