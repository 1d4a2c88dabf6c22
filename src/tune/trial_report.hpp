#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/json.hpp"
#include "tune/agreement.hpp"
#include "tune/speedup.hpp"

// What passes between gpuscope and python/gpuscope_tune/trial/, which runs within the program.
namespace gpuscope::tune {

struct TrialSettings {
  // What steps are counted by. The first run has none: it chooses one, and surveys the program.
  std::optional<std::string> marker;
  double least_s = 0;  // Of timed steps.
  // Those that the original's first timed run chose. That run itself is given none.
  std::int64_t first_step = 0;
  std::int64_t least_steps = 0;
  double perturbation = 0;
};

struct TrialReport {
  std::string marker;
  Steps steps;
  double one_time_s = 0;
  Results results;
  bool draws_random_numbers = false;
  std::optional<std::int64_t> peak_bytes;
  Json survey;
  std::vector<std::string> faults;  // Of our own code.
};

// The folder of one run's messages.
class TrialFolder {
 public:
  // Empties it.
  explicit TrialFolder(std::filesystem::path path);

  // The value of GPUSCOPE_TRIAL.
  std::string variable_for(const TrialSettings& settings) const;

  bool has_seen_pytorch() const;
  bool has_seen_steps() const;
  bool has_enough_steps() const;  // Or has ended its loop, and is slow to exit.

  // Also of a program that has ended by itself.
  std::optional<TrialReport> report() const;

 private:
  std::filesystem::path path_;
};

}  // namespace gpuscope::tune
