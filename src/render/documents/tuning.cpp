#include "render/documents/tuning.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "base/output/secrets.hpp"
#include "base/text.hpp"
#include "render/documents/diagnosis_text.hpp"
#include "render/documents/step_changes.hpp"
#include "render/documents/warnings.hpp"

namespace gpuscope::render {
namespace {

using tune::Tuning;

std::string error_text(std::optional<double> error) {
  if (!error) {
    return "-";
  }
  return *error == 0 ? "0" : fmt::format("{:.1e}", *error);
}

std::string interval_of(const tune::Gain& gain) {
  return gain.speedup_low && gain.speedup_high
             ? fmt::format("{:.2f} to {:.2f}", *gain.speedup_low, *gain.speedup_high)
             : "-";
}

std::string peak_text(std::optional<std::int64_t> bytes) {
  return bytes ? format_bytes(*bytes) : "-";
}

std::string step_time_text(std::optional<double> step_ms) {
  return step_ms ? format_duration(*step_ms / 1e3) : "-";
}

std::string agreement_text(const tune::Gain& gain) {
  if (!gain.agrees) {
    return gain.speedup ? "not compared" : "-";
  }
  if (!*gain.agrees) {
    return gain.error ? "differ, " + error_text(gain.error) : "differ";
  }
  return (gain.lowers_precision ? "error " : "same, ") + error_text(gain.error);
}

std::string one_time_text(const tune::Gain& gain) {
  if (gain.one_time_s.value_or(0) == 0) {
    return "-";
  }
  return format_duration(gain.one_time_s.value_or(0)) +
         (gain.repaid_after_steps ? ", " + counted(*gain.repaid_after_steps, "step") : "");
}

Text tuning_title(const Tuning& tuning) {
  if (!tuning.kept.empty()) {
    return {fmt::format("{} faster with {}", speedup_text(tuning.gain.speedup),
                        list_words(tuning.kept, "and")),
            Tone::strong};
  }
  if (tuning.stopped_by) {
    return {"No change was proved faster before tuning stopped", Tone::strong};
  }
  return {tuning.trials.empty() ? "The diagnosis calls for none of the changes that tune can make"
                                : "No change was kept",
          Tone::strong};
}

std::string results_sentence(const Tuning& tuning) {
  const tune::Gain& gain = tuning.gain;
  if (!gain.agrees || !tuning.original.compared) {
    return "They could not be compared. Check them yourself.";
  }
  const std::string measured = fmt::format(
      "The first {} differ by {}, and those of two runs of the original by {}.",
      *tuning.original.compared, error_text(gain.error), error_text(tuning.original.noise));
  if (gain.lowers_precision) {
    return "The precision is lower. " + measured + " Pass --exact to leave such changes out.";
  }
  return (tuning.original.draws_random_numbers ? "They are the same, but for rounding and dropout. "
                                               : "They are the same, but for rounding. ") +
         measured;
}

std::string how_to_apply(const Tuning& tuning) {
  if (tuning.patch) {
    return output::shell_text({"git", "-C", tuning.patch->folder, "apply", tuning.patch->file});
  }
  std::vector<std::string> commands;
  commands.reserve(tuning.variables.size());
  for (const tune::Variable& variable : tuning.variables) {
    commands.push_back(variable.value ? fmt::format("export {}={}", variable.name,
                                                    output::shell_word(*variable.value))
                                      : "unset " + variable.name);
  }
  return fmt::format("{}", fmt::join(commands, "; "));
}

std::vector<Line> kept_lines(const Tuning& tuning) {
  const tune::Gain& gain = tuning.gain;
  std::vector<Line> lines{
      {"Step", fmt::format("It goes from {} to {}, a speedup of {} at 95% confidence. {}",
                           step_time_text(tuning.original.step_ms), step_time_text(gain.step_ms),
                           interval_of(gain),
                           tuning.confirmed ? "New runs in turns confirmed that."
                                            : "That was not confirmed in turns.")},
      {"Results", results_sentence(tuning)}};
  if (gain.one_time_s > 0 && gain.repaid_after_steps) {
    lines.push_back({"Cost", fmt::format("A run takes {} more to start or to end, which {} repay.",
                                         duration_text(gain.one_time_s),
                                         counted(*gain.repaid_after_steps, "step"))});
  }
  if (gain.peak_memory_bytes && tuning.original.peak_memory_bytes) {
    lines.push_back({"Memory", fmt::format("The peak goes from {} to {}.",
                                           peak_text(tuning.original.peak_memory_bytes),
                                           peak_text(gain.peak_memory_bytes))});
  }
  return lines;
}

std::vector<Block> tuning_headline(const Tuning& tuning) {
  Lines lines;
  if (!tuning.kept.empty()) {
    lines.rows = kept_lines(tuning);
  } else if (!tuning.diagnosis.findings.empty()) {
    const analysis::Finding& finding = tuning.diagnosis.findings.front();
    lines.rows = {{"Cause", stopped(finding.title)},
                  {"Where", where_text(tuning.diagnosis, finding)},
                  {"By hand", stopped(finding.fix)}};
  }
  if (tuning.stopped_by) {
    lines.rows.push_back({"Stopped", tuning.stopped_by == "budget"
                                         ? "The budget ran short; a larger --budget may find more."
                                         : "Tuning was interrupted, and may have found more."});
  }
  if (tuning.kept.empty()) {
    return {lines};
  }
  return {lines, Lines{{{"Apply", how_to_apply(tuning)}}, Lines::Kind::headline}};
}

Panel trials_panel(const Tuning& tuning, bool lowers_precision) {
  Table table{
      .headings{"Change", "Speedup", "Interval", "Results", "Peak", "One-time cost", "Kept"},
      .left_aligned{0, 3, 6}};
  Lines reasons;
  for (const tune::Trial& trial : tuning.trials) {
    const tune::Gain& gain = trial.gain;
    if (gain.lowers_precision == lowers_precision) {
      table.rows.push_back({trial.change, gain.speedup ? speedup_text(gain.speedup) : "-",
                            interval_of(gain), agreement_text(gain),
                            peak_text(gain.peak_memory_bytes), one_time_text(gain),
                            trial.kept ? Text("yes", Tone::good) : Text("no")});
      if (!trial.kept) {
        reasons.rows.push_back({trial.change, sentence(trial.reason)});
      }
    }
  }
  return {lowers_precision ? "Changes that lower the precision" : "Changes that keep the precision",
          {table, reasons}};
}

Section changes_section(const Tuning& tuning, Extent extent) {
  Lines lines;
  for (const tune::Trial& trial : tuning.trials) {
    if (trial.kept) {
      lines.rows.push_back(
          {trial.change,
           trial.title + (trial.places.empty()
                              ? "."
                              : fmt::format(" ({}).", fmt::join(trial.places, ", ")))});
    }
  }
  return {.id = "fix", .title = extent.is_full ? "The fix" : "Kept", .panels{lines}};
}

Section findings_before_section(const analysis::Diagnosis& diagnosis) {
  Section section{.id = "bottleneck", .title = "The bottleneck", .note = "In the original."};
  for (const analysis::Finding& finding : diagnosis.findings) {
    section.panels.emplace_back(
        finding_block(finding, details_of(diagnosis, finding), "predicted gain"));
  }
  return section;
}

Section tuning_method_section(const Tuning& tuning) {
  const std::map<std::string, std::string> steps{
      {"optimizer", "A step is one update by the first optimizer."},
      {"backward", "A step is one backward pass."},
      {"token", "A step is one generated token."},
      {"forward", "A step is one call of the model."},
      {"graph", "A step is one replay of a CUDA graph."},
      {"recording", "Steps were found in a recording of each run."}};
  const analysis::Diagnosis& diagnosis = tuning.diagnosis;
  Lines lines;
  if (diagnosis.recording) {
    lines.rows.push_back({"Command", output::shell_text(diagnosis.recording->command)});
  }
  if (const analysis::DeviceUse* const device = diagnosis.subject_device()) {
    lines.rows.push_back({"Card", device_text(diagnosis, *device)});
  }
  lines.rows.push_back(
      {"Runs", fmt::format("The program was run {} in {}, with fixed seeds and a throwaway view of "
                           "the disk.",
                           counted(tuning.runs, "time"), format_duration(tuning.seconds))});
  if (const auto step = steps.find(tuning.original.steps_counted_by.value_or(""));
      step != steps.end()) {
    lines.rows.push_back({"Steps", step->second});
  }
  lines.rows.push_back({"Results",
                        "An error is the norm of the difference over that of the losses, or of "
                        "the model's outputs, in the first steps."});
  return {.id = "method", .title = "Method", .panels{lines}};
}

}  // namespace

std::string progress_text(const tune::Trial& trial) {
  if (!trial.gain.speedup) {
    return fmt::format("{}: {}.", trial.change, trial.reason);
  }
  return fmt::format("{}: {}, {}, as {}.", trial.change, speedup_text(trial.gain.speedup),
                     trial.kept ? "kept" : "not kept", trial.reason);
}

Document document_of(const Tuning& tuning, Extent extent) {
  Document document{.title = tuning_title(tuning),
                    .verdict = tuning.kept.empty() ? Tone::plain : Tone::good,
                    .headline = tuning_headline(tuning)};
  const Section trials{.id = "trials",
                       .title = "Trials",
                       .note = "Each change was tried on top of those kept before it." +
                               extent.detail(" Its figures are its own, and a one-time cost is "
                                             "followed by the steps that repay it."),
                       .panels{trials_panel(tuning, false), trials_panel(tuning, true)}};
  if (extent.is_full) {
    const Section steps =
        tuning.kept.empty()
            ? Section{}
            : step_changes_section(tune::step_changes(tuning),
                                   "The changed program's steps were not recorded. Apply the "
                                   "changes, and use `gpuscope profile` and `compare`.");
    document.sections = {
        warnings_section(tuning.warnings),         changes_section(tuning, extent), steps, trials,
        findings_before_section(tuning.diagnosis), tuning_method_section(tuning)};
  } else {
    document.sections = {trials, changes_section(tuning, extent)};
  }
  return document;
}

}  // namespace gpuscope::render
