#pragma once

#include <cstdint>
#include <span>
#include <vector>

// From the times of steps to a speedup and its interval.
namespace gpuscope::tune {

// A run's steady steps. With the same seeds, steps of the same number do the same work.
struct Steps {
  std::int64_t first = 0;
  std::vector<double> times_s;
};

struct Timing {
  double step_s = 0;
  double relative_error = 0;  // One standard error, from within the run.
};

// What a step of `reference`'s mean size takes in `run`. Neither may be empty.
Timing timing_of(const Steps& run, const Steps& reference);

// The runs of one program with the same changes.
using Timings = std::vector<Timing>;

double mean_step_s(const Timings& timings);

struct Speedup {
  double value = 1;
  double low = 1;  // Its 95% confidence interval.
  double high = 1;
};

// `all` holds every series of runs that has been made, and shows how much runs differ.
Speedup speedup_of(const Timings& before, const Timings& after, std::span<const Timings> all);

}  // namespace gpuscope::tune
