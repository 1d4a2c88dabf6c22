#include "render/documents/step_changes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/lines/sites.hpp"
#include "base/text.hpp"

namespace gpuscope::render {
namespace {

using analysis::StepLine;
using analysis::StepOperator;

constexpr std::size_t kMostChanges = 15;

std::string ms_text(double ms) { return ms > 0 ? format_duration(ms / 1e3) : "0"; }

std::string from_to(const std::string& before, const std::string& after) {
  return before == after ? before : before + " → " + after;
}

Text difference_text(double ms) {
  return {(ms < 0 ? "−" : "+") + format_duration(std::abs(ms) / 1e3),
          ms < 0 ? Tone::good : Tone::bad};
}

Text changed_line_text(const compare::RowPair<StepLine>& change) {
  const auto text_of = [](const std::optional<StepLine>& line) {
    return line && line->where ? analysis::line_text(*line->where) : "no known line";
  };
  if (change.before && change.after) {
    return from_to(text_of(change.before), text_of(change.after));
  }
  return Text(text_of(change.before ? change.before : change.after)) +
         Text(change.before ? " before only" : " after only", Tone::quiet);
}

Table changed_lines_table(const compare::StepChanges& changes, double least_ms) {
  Table table{{"Line", "GPU time", "Idle time caused", "Change"}};
  for (const compare::RowPair<StepLine>& change : changes.lines) {
    const StepLine before = change.before.value_or(StepLine{});
    const StepLine after = change.after.value_or(StepLine{});
    const double ms = after.gpu_ms + after.idle_ms - before.gpu_ms - before.idle_ms;
    if (std::abs(ms) >= least_ms && table.rows.size() < kMostChanges) {
      table.rows.push_back(
          {changed_line_text(change), from_to(ms_text(before.gpu_ms), ms_text(after.gpu_ms)),
           from_to(ms_text(before.idle_ms), ms_text(after.idle_ms)), difference_text(ms)});
    }
  }
  return table;
}

Table changed_operators_table(const std::vector<compare::RowPair<StepOperator>>& changes,
                              double least_ms) {
  Table table{.headings{"Operator or kernel", "Type", "GPU time", "Change"}, .left_aligned{0, 1}};
  for (const compare::RowPair<StepOperator>& change : changes) {
    const StepOperator before = change.before.value_or(StepOperator{});
    const StepOperator after = change.after.value_or(StepOperator{});
    const StepOperator& either = change.before ? before : after;
    const std::string dtype = either.dtype.value_or("-");
    if (std::abs(after.gpu_ms - before.gpu_ms) >= least_ms && table.rows.size() < kMostChanges) {
      table.rows.push_back({either.name + (either.backward ? " (backward)" : ""),
                            from_to(dtype, after.dtype.value_or(dtype)),
                            from_to(ms_text(before.gpu_ms), ms_text(after.gpu_ms)),
                            difference_text(after.gpu_ms - before.gpu_ms)});
    }
  }
  return table;
}

template <class Row>
bool is_placed_on(const std::vector<compare::RowPair<Row>>& changes,
                  std::optional<Row> compare::RowPair<Row>::* side) {
  return std::ranges::any_of(changes, [&](const compare::RowPair<Row>& change) {
    return (change.*side).value_or(Row{}).where.has_value();
  });
}

}  // namespace

Section step_changes_section(const std::optional<compare::StepChanges>& changes,
                             const std::string& remedy) {
  Section section{.id = "changes", .title = "What changed in a step"};
  if (!changes) {
    section.panels.emplace_back(Paragraph{remedy});
    return section;
  }
  if (changes->is_per_item) {
    section.title = "What changed per item";
  }
  double total_ms = 0;
  for (const compare::RowPair<StepLine>& change : changes->lines) {
    const StepLine before = change.before.value_or(StepLine{});
    total_ms += before.gpu_ms + before.idle_ms;
  }
  const double least_ms = std::max(1e-12, 0.005 * total_ms);
  const auto add = [&](const std::string& title, const Table& table) {
    section.panels.push_back(
        {title, {table.rows.empty() ? Block(Paragraph{"None changed by so much."}) : table}});
  };
  using LineChange = compare::RowPair<StepLine>;
  if (is_placed_on(changes->lines, &LineChange::before) &&
      is_placed_on(changes->lines, &LineChange::after)) {
    add("By line", changed_lines_table(*changes, least_ms));
  } else {
    section.panels.push_back(
        {"By line",
         {Paragraph{"That takes the lines of both runs, which `gpuscope profile` records."}}});
  }
  if (const auto& ops = changes->ops) {
    add("By operator", changed_operators_table(*ops, least_ms));
  } else {
    section.panels.push_back(
        {"By operator",
         {Paragraph{"That takes the operators of both runs, and one has its kernels alone."}}});
  }
  section.note = fmt::format(
      "{} Lines are paired by their function, their order and the operator that they call.",
      changes->is_per_item ? "A step's times are divided by its items. Changes of 0.5% of an "
                             "item's time or more."
                           : "Changes of 0.5% of a step or more.");
  return section;
}

}  // namespace gpuscope::render
