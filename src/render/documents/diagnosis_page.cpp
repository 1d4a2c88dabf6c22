#include "render/documents/diagnosis_page.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "render/documents/diagnosis.hpp"

namespace gpuscope::render {
namespace {

// It has no rows without that line's source.
Code code_around(const std::optional<analysis::Where>& where, const analysis::SourceCode& source) {
  constexpr std::int64_t kContextLines = 3;
  Code code;
  code.caveat = source.may_have_changed() ? analysis::kLaterSourceCaveat : "";
  for (const analysis::SourceExcerpt& excerpt : source.excerpts) {
    const std::int64_t marked = std::int64_t{where ? where->line : 0} - excerpt.first_line;
    if (!where || excerpt.file != where->file || marked < 0 ||
        marked >= std::ssize(excerpt.lines)) {
      continue;
    }
    const std::int64_t after = where->line_starts_function ? 4 * kContextLines : kContextLines;
    for (std::int64_t at = std::max<std::int64_t>(0, marked - kContextLines);
         at <= marked + after && at < std::ssize(excerpt.lines); ++at) {
      code.rows.push_back(
          {excerpt.first_line + at, excerpt.lines[static_cast<std::size_t>(at)], at == marked});
    }
    break;
  }
  return code;
}

std::vector<Score> key_figures(const analysis::Diagnosis& diagnosis) {
  std::vector<Score> figures;
  const analysis::DeviceUse* const device = diagnosis.subject_device();
  if (device != nullptr && device->utilization) {
    figures.push_back({"Busy", format_percent(*device->utilization), "",
                       "The share of the time in which a kernel ran"});
  }
  if (diagnosis.step) {
    figures.push_back({"Step", format_duration(diagnosis.step->ms / 1e3), "", "The median"});
  }
  if (const std::optional<double> mfu = diagnosis.summary.mfu) {
    figures.push_back({"MFU", format_percent(*mfu), "",
                       "The model's FLOPs a second, over the card's peak for their type"});
  }
  if (const std::optional<double> headroom = diagnosis.summary.headroom) {
    figures.push_back({"Headroom", format_significant(*headroom, 2) + "×", "",
                       "A step's time, over what this card needs for its operators"});
  }
  if (diagnosis.memory && diagnosis.memory->peak_bytes) {
    figures.push_back({"Peak memory", format_bytes(*diagnosis.memory->peak_bytes), "", "In use"});
  }
  return figures;
}

}  // namespace

Document page_of(const analysis::Diagnosis& diagnosis, const PageData& data) {
  Document document = document_of(diagnosis, Extent::full());
  document.figures = key_figures(diagnosis);
  document.run_data = embedded_json(diagnosis, data);
  const std::vector<analysis::Finding>& findings = diagnosis.findings;
  if (findings.empty()) {
    return document;
  }
  document.headline.emplace_back(code_around(findings.front().where, data.source));
  Section& section = *std::ranges::find(document.sections, "findings", &Section::id);
  for (std::size_t at = 1; at < findings.size(); ++at) {
    const auto earlier = std::span(findings).first(at);
    if (std::ranges::find(earlier, findings[at].where, &analysis::Finding::where) ==
        earlier.end()) {
      section.panels[at].blocks.emplace_back(code_around(findings[at].where, data.source));
    }
  }
  return document;
}

}  // namespace gpuscope::render
