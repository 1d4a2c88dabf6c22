#pragma once

#include "analysis/diagnosis_json.hpp"
#include "base/json.hpp"
#include "tune/tuning.hpp"

// The stored names of the fields. They are a contract: add to them, and rename none.
namespace gpuscope::tune {

// Among the keys of the object that holds it.
void gain_fields(const auto& io, Is<Gain> auto& gain) {
  io("speedup", gain.speedup);
  io("speedup_low", gain.speedup_low);
  io("speedup_high", gain.speedup_high);
  io("step_ms", gain.step_ms);
  io("agrees", gain.agrees);
  io("error", gain.error);
  io("lowers_precision", gain.lowers_precision);
  io("peak_memory_bytes", gain.peak_memory_bytes);
  io("one_time_s", gain.one_time_s);
  io("repaid_after_steps", gain.repaid_after_steps);
}

void fields(const auto& io, Is<Trial> auto& trial) {
  io("change", trial.change);
  io("title", trial.title);
  io("on_top_of", trial.on_top_of);
  io("places", trial.places);
  gain_fields(io, trial.gain);
  io("kept", trial.kept);
  io("reason", trial.reason);
}

void fields(const auto& io, Is<Original> auto& original) {
  io("steps_counted_by", original.steps_counted_by);
  io("step_ms", original.step_ms);
  io("peak_memory_bytes", original.peak_memory_bytes);
  io("compared", original.compared);
  io("noise", original.noise);
  io("draws_random_numbers", original.draws_random_numbers);
}

void fields(const auto& io, Is<PatchFile> auto& patch) {
  io("file", patch.file);
  io("folder", patch.folder);
}

void fields(const auto& io, Is<Variable> auto& variable) {
  io("name", variable.name);
  io("value", variable.value);
}

void fields(const auto& io, Is<Tuning> auto& tuning) {
  gain_fields(io, tuning.gain);
  io("confirmed", tuning.confirmed);
  io("exact", tuning.exact);
  io("stopped_by", tuning.stopped_by);
  io("kept", tuning.kept);
  io("patch", tuning.patch);
  io("variables", tuning.variables);
  io("original", tuning.original);
  io("trials", tuning.trials);
  io("runs", tuning.runs);
  io("seconds", tuning.seconds);
  io("warnings", tuning.warnings);
  io("diagnosis", tuning.diagnosis);
  io("tuned_diagnosis", tuning.tuned_diagnosis);
}

}  // namespace gpuscope::tune
