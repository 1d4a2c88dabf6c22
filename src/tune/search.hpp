#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/maybe.hpp"
#include "tune/agreement.hpp"
#include "tune/change.hpp"
#include "tune/speedup.hpp"
#include "tune/tuning.hpp"

// Decides what to run next, and what to keep. It runs nothing itself.
namespace gpuscope::tune {

struct Request {
  Selection changes;
  double perturbation = 0;  // Of the weights.
  double limit_s = 0;
  std::string purpose;  // For the progress.
};

struct Measured {
  Timing timing;
  Results results;
  bool draws_random_numbers = false;
  std::optional<double> one_time_s;  // What its warm-up and its exit take beyond steady steps.
  std::optional<std::int64_t> peak_memory_bytes;
};

struct Attempt {
  Maybe<Measured> measured;  // Its reason follows "the run".
  double wall_s = 0;
  bool reached_limit = false;
};

struct Runner {
  std::function<Attempt(const Request&)> run;
  std::function<double()> left_s;  // Of the budget. None is left after Ctrl-C.
  std::function<void(const Trial&)> on_trial = [](const Trial& /*trial*/) {};
};

// What the first run has shown.
struct Plan {
  std::vector<Change> changes;
  Results results;
  double roundoff = 0;  // 0 for a program whose results cannot be seen.
  std::optional<std::int64_t> planned_steps;
};

// Fills in what trials show: the gain, what is kept, the original's figures and the trials.
// Throws UsageError if the original fails.
Tuning search(const Plan& plan, const Runner& runner);

}  // namespace gpuscope::tune
