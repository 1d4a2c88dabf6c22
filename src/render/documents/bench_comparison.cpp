#include "render/documents/bench_comparison.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.hpp"

namespace gpuscope::render {
namespace {

using compare::Change;
using compare::Comparison;

Section differences_section(const Comparison& comparison) {
  if (comparison.differences.empty()) {
    return {.panels{Paragraph{"The two systems are alike."}}};
  }
  Lines lines;
  for (const compare::Difference& difference : comparison.differences) {
    lines.rows.push_back({difference.what, difference.before + " → " + difference.after});
  }
  return {.title = "What differs", .panels{lines}};
}

Text verdict_text(const compare::Figure& figure) {
  constexpr std::array kTones{Tone::quiet, Tone::good, Tone::bad};
  std::string words = name_of(figure.verdict);
  if (figure.verdict != Change::same) {
    words += fmt::format(" by {:.1f}%", 100 * std::abs(figure.regression));
  }
  return figure.is_revised ? Text(words + ", revised", Tone::warning)
                           : Text(words, kTones.at(static_cast<std::size_t>(figure.verdict)));
}

Table ratio_table(const Comparison& comparison) {
  Table table{.headings{"Figure", "A", "B", "Unit", "B/A", "Interval", "Verdict"},
              .left_aligned{0, 3, 5, 6}};
  for (const compare::Figure& figure : comparison.figures) {
    table.rows.push_back({figure.id, format_significant(figure.before),
                          format_significant(figure.after), unit_text(figure.unit),
                          fmt::format("{:.3f}", figure.ratio),
                          fmt::format("{:.3f} to {:.3f}", figure.ratio_low, figure.ratio_high),
                          verdict_text(figure)});
  }
  return table;
}

// Those with one reason share a line.
Lines left_out_lines(std::vector<compare::LeftOut> rest) {
  Lines lines{.kind = Lines::Kind::stacked};
  while (!rest.empty()) {
    const std::string reason = rest.front().reason;
    std::vector<std::string> ids;
    for (const compare::LeftOut& figure : rest) {
      if (figure.reason == reason) {
        ids.push_back(figure.id);
      }
    }
    std::erase_if(rest, [&](const compare::LeftOut& figure) { return figure.reason == reason; });
    lines.rows.push_back({sentence(reason), Text(list_words(ids, "and"), Tone::quiet)});
  }
  return lines;
}

Panel outcome_panel(const Comparison& comparison) {
  const auto count = [&](Change change) {
    return std::ranges::count(comparison.figures, change, &compare::Figure::verdict);
  };
  Panel panel(Paragraph{fmt::format(
      "B against A: {} better, {} worse, {} the same, {} not compared.", count(Change::better),
      count(Change::worse), count(Change::same), comparison.not_compared.size())});
  std::vector<std::string> revised;
  for (const compare::Figure& figure : comparison.figures) {
    if (figure.is_revised) {
      revised.push_back(figure.id);
    }
  }
  if (!revised.empty()) {
    panel.blocks.emplace_back(Paragraph{
        fmt::format("gpuscope itself has changed how it runs {}, so a move there says nothing of "
                    "the device.",
                    list_words(revised, "and"))});
  }
  if (const std::optional<compare::Gate>& gate = comparison.gate) {
    const char* const outcome = gate->failures.empty() ? "not judged" : "missed";
    panel.blocks.emplace_back(Paragraph{
        fmt::format("The gate of {:g}% is ", 100 * gate->max_regression) +
        (gate->has_passed() ? Text("passed", Tone::good) : Text(outcome, Tone::bad)) + "."});
    List reasons{{gate->failures.begin(), gate->failures.end()}};
    for (const std::string& caveat : gate->unjudged) {
      reasons.rows.emplace_back(caveat, Tone::warning);
    }
    panel.blocks.emplace_back(std::move(reasons));
  }
  return panel;
}

}  // namespace

Document document_of(const Comparison& comparison) {
  return {.headline{Lines{{{"A", comparison.before}, {"B", comparison.after}}, Lines::Kind::facts}},
          .sections{differences_section(comparison),
                    {.panels{ratio_table(comparison)}},
                    {.title = "Not compared", .panels{left_out_lines(comparison.not_compared)}},
                    {.panels{outcome_panel(comparison)}}}};
}

}  // namespace gpuscope::render
