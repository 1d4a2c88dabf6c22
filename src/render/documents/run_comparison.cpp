#include "render/documents/run_comparison.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "render/documents/diagnosis_text.hpp"
#include "render/documents/run_comparison_method.hpp"
#include "render/documents/run_comparison_text.hpp"
#include "render/documents/step_changes.hpp"
#include "render/documents/utilization_chart.hpp"
#include "render/documents/warnings.hpp"

namespace gpuscope::render {
namespace {

using compare::RunComparison;

Tone comparison_tone(const RunComparison& comparison) {
  if (comparison.verdict == "worse" || comparison.after.diagnosis.has_crashed() ||
      std::ranges::any_of(comparison.gates, &compare::RunGate::is_missed)) {
    return Tone::bad;
  }
  const bool all_passed = std::ranges::all_of(comparison.gates, &compare::RunGate::passed);
  return all_passed && (comparison.verdict == "better" || !comparison.gates.empty()) ? Tone::good
                                                                                     : Tone::plain;
}

// The figures of a run that crashed are of a part of its work, and make no headline.
std::optional<Score> utilization_gain(const RunComparison& comparison) {
  if (!comparison.utilization_gain || comparison.before.diagnosis.has_crashed() ||
      comparison.after.diagnosis.has_crashed()) {
    return std::nullopt;
  }
  return Score{"Utilization gain", change_text(*comparison.utilization_gain)};
}

Section utilization_section(const RunComparison& comparison) {
  Section section{.id = "plots", .title = "Utilization", .layout = Section::Layout::grid};
  const auto add = [&](const compare::Side& side, const std::string& name, const char* style) {
    // The plot is of the trace where there is one, and a log's mean does not belong in that.
    // Nor does another card's.
    const bool is_plotted =
        (side.utilization_basis == "traced") == side.diagnosis.steady.has_value() &&
        side.diagnosis.devices.size() <= 1;
    if (const std::optional<Chart> chart = utilization_chart(
            side.diagnosis,
            {"Utilization " + name, style, is_plotted ? side.utilization : std::nullopt, name})) {
      section.panels.emplace_back(*chart);
    }
  };
  add(comparison.before, "before", "second");
  add(comparison.after, "after", "first");
  return section;
}

Finding finding_with_outcome(const RunComparison& comparison, const analysis::Finding& finding,
                             std::vector<Line> details) {
  Finding block = finding_block(finding, std::move(details), "predicted gain");
  block.outcome = fate_of(comparison.causes, finding.cause);
  return block;
}

Section bottleneck_section(const RunComparison& comparison) {
  const analysis::Diagnosis& before = comparison.before.diagnosis;
  Section section{.id = "bottleneck", .title = "The bottleneck", .note = "In the run before."};
  for (const analysis::Finding& finding : before.findings) {
    std::vector<Line> details{{"Evidence", stopped(finding.evidence)},
                              {"Where", where_text(before, finding)}};
    if (finding.caveat) {
      details.push_back({"Note", *finding.caveat + "."});
    }
    section.panels.emplace_back(finding_with_outcome(comparison, finding, std::move(details)));
  }
  if (before.findings.empty()) {
    section.panels.emplace_back(
        Paragraph{before.limitation ? before.limitation->reason + "."
                                    : "The run before had no stall and no wasteful kernels."});
  }
  return section;
}

Section fix_section(const RunComparison& comparison) {
  Lines lines{{{"Change", comparison.note.value_or(
                              "The change was not described. Pass --note to describe it.")}}};
  if (const auto& findings = comparison.before.diagnosis.findings; !findings.empty()) {
    lines.rows.push_back({"Advice", fmt::format("For {}, the diagnosis said: {}.",
                                                findings.front().cause, findings.front().fix)});
  }
  return {.id = "fix", .title = "The fix", .panels{lines}};
}

Section gain_section(const RunComparison& comparison, Extent extent) {
  Lines notes;
  // A page has sections for these.
  if (!extent.is_full) {
    notes.rows = {{"Before", comparison.before.path}, {"After", comparison.after.path}};
    if (comparison.note) {
      notes.rows.push_back({"Change", *comparison.note});
    }
  }
  for (const std::string& remark : comparison.remarks) {
    notes.rows.push_back({"Note", sentence(remark)});
  }
  return {.id = "gain",
          .title = extent.detail("The gain"),
          .layout = Section::Layout::grid,
          .panels{gain_table(comparison), cause_table(comparison), notes}};
}

Section next_section(const RunComparison& comparison) {
  const analysis::Diagnosis& after = comparison.after.diagnosis;
  Section section{.id = "next", .title = "What to try next", .note = "From the run after."};
  if (after.findings.size() > 1 && after.combined_speedup) {
    section.footnote =
        "Together they gain a predicted " + speedup_text(after.combined_speedup) + ".";
  }
  for (const analysis::Finding& finding : after.findings) {
    section.panels.emplace_back(
        finding_with_outcome(comparison, finding, details_of(after, finding)));
  }
  if (after.findings.empty()) {
    section.panels.emplace_back(Paragraph{advice_without_findings(after)});
  }
  return section;
}

Section method_section(const RunComparison& comparison) {
  return {.id = "method",
          .title = "Method",
          .layout = Section::Layout::grid,
          .panels{Panel("Before", {Lines{capture_lines(comparison.before)}}),
                  Panel("After", {Lines{capture_lines(comparison.after)}}),
                  Panel("Definitions", {Lines{definition_lines(comparison)}})}};
}

}  // namespace

Document document_of(const RunComparison& comparison, Extent extent) {
  Document document{.title = title_of(comparison),
                    .verdict = comparison_tone(comparison),
                    .score = utilization_gain(comparison)};
  Lines headline{headline_of(comparison)};
  if (extent.is_full) {
    for (const compare::RunGate& gate : comparison.gates) {
      headline.rows.push_back({"Gate", gate_text(comparison, gate)});
    }
    document.sections = {
        warnings_section(comparison.warnings),
        utilization_section(comparison),
        bottleneck_section(comparison),
        fix_section(comparison),
        gain_section(comparison, extent),
        step_changes_section(
            compare::step_changes(comparison),
            "That takes two timelines whose steps match, analyzed by this release."),
        next_section(comparison),
        {.id = "system",
         .title = "Hardware",
         .panels{Lines{hardware_lines(comparison), Lines::Kind::facts}}},
        method_section(comparison),
    };
  } else {
    // Last, where they stay on the screen.
    Section gates{.layout = Section::Layout::packed};
    for (const compare::RunGate& gate : comparison.gates) {
      gates.panels.emplace_back(Paragraph{"Gate " + gate_text(comparison, gate)});
    }
    document.sections = {gain_section(comparison, extent), gates};
  }
  document.headline = {headline};
  return document;
}

}  // namespace gpuscope::render
