#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/compare/step_changes.hpp"
#include "analysis/diagnosis.hpp"

// What `gpuscope tune` found. schemas/tuning.schema.json describes each field.
namespace gpuscope::tune {

// What changes gain and cost, against the program without them.
struct Gain {
  std::optional<double> speedup;
  std::optional<double> speedup_low;
  std::optional<double> speedup_high;
  std::optional<double> step_ms;
  std::optional<bool> agrees;
  std::optional<double> error;
  bool lowers_precision = false;
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<double> one_time_s;
  std::optional<std::int64_t> repaid_after_steps;
};

struct Trial {
  std::string change;
  std::string title;
  std::vector<std::string> on_top_of;
  std::vector<std::string> places;
  Gain gain;
  bool kept = false;
  std::string reason;
};

struct Original {
  std::optional<std::string> steps_counted_by;
  std::optional<double> step_ms;
  std::optional<std::int64_t> peak_memory_bytes;
  std::optional<std::string> compared;  // "losses" or "outputs".
  std::optional<double> noise;          // Between two of its runs.
  bool draws_random_numbers = false;
};

struct PatchFile {
  std::string file;
  std::string folder;  // In which `git apply` takes it.
};

struct Variable {
  std::string name;
  std::optional<std::string> value;  // Nothing if it is to be unset.
};

struct Tuning {
  Gain gain{.speedup = 1};
  bool confirmed = false;
  bool exact = false;
  std::optional<std::string> stopped_by;  // "budget" or "signal".
  std::vector<std::string> kept;
  std::optional<PatchFile> patch;
  std::vector<Variable> variables;  // In place of a patch.
  Original original;
  std::vector<Trial> trials;
  std::int64_t runs = 0;
  double seconds = 0;
  std::vector<std::string> warnings;
  analysis::Diagnosis diagnosis;  // Of the original.
  std::optional<analysis::Diagnosis> tuned_diagnosis;
};

// On the scale of the steps that were timed with no profiler.
inline std::optional<compare::StepChanges> step_changes(const Tuning& tuning) {
  if (!tuning.tuned_diagnosis || !tuning.original.step_ms || !tuning.gain.step_ms) {
    return std::nullopt;
  }
  return compare::step_changes(tuning.diagnosis, *tuning.original.step_ms, *tuning.tuned_diagnosis,
                               *tuning.gain.step_ms);
}

}  // namespace gpuscope::tune
