#include "render/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "base/overloaded.hpp"
#include "base/text.hpp"

namespace gpuscope::render {
namespace {

constexpr std::size_t kTextColumns = 80;

bool has_no_rows(const Block& block) {
  return std::visit(
      [](const auto& held) {
        if constexpr (requires { held.rows; }) {
          return held.rows.empty();
        }
        return false;
      },
      block);
}

// Of heights in percent. Neighbours are averaged where there are more than columns.
std::string sparkline(const std::vector<double>& heights) {
  constexpr std::array kLevels{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const std::size_t columns = std::min(kTextColumns, heights.size());
  const auto start_of = [&](std::size_t column) {
    return heights.begin() + static_cast<std::ptrdiff_t>(column * heights.size() / columns);
  };
  std::string line;
  for (std::size_t column = 0; column < columns; ++column) {
    const double mean = std::accumulate(start_of(column), start_of(column + 1), 0.0) /
                        static_cast<double>(start_of(column + 1) - start_of(column));
    line += kLevels.at(static_cast<std::size_t>(std::lround(7 * mean / 100)));
  }
  return line;
}

// A column has the letter of what fills most of it: a capital where that is over half.
std::string letters_of(const Timeline::Row& row, double length_ms,
                       std::map<std::string, char>& capitals) {
  std::string line(kTextColumns, '.');
  const double width_ms = length_ms / kTextColumns;
  for (std::size_t column = 0; column < kTextColumns; ++column) {
    const double from_ms = width_ms * static_cast<double>(column);
    std::map<std::string, double> filled_ms{{"", 0}};
    for (const Timeline::Slice& slice : row.slices) {
      filled_ms[slice.cause] += std::max(
          0.0, std::min(slice.to_ms, from_ms + width_ms) - std::max(slice.from_ms, from_ms));
    }
    const auto [cause, most_ms] =
        *std::ranges::max_element(filled_ms, {}, [](const auto& entry) { return entry.second; });
    if (!cause.empty()) {
      const char capital =
          capitals.try_emplace(cause, static_cast<char>('A' + capitals.size() % 26)).first->second;
      line[column] = static_cast<char>(2 * most_ms > width_ms ? capital : capital - 'A' + 'a');
    }
  }
  return line;
}

}  // namespace

bool is_left_aligned(const Table& table, std::size_t column) {
  return std::ranges::count(table.left_aligned, column) > 0;
}

std::string Format::write(const Document& whole) {
  const std::string headline = write(whole.headline);
  std::string sections;
  for (const Section& part : whole.sections) {
    section_ = &part;
    std::string panels;
    for (const Panel& one : part.panels) {
      if (const std::string blocks = write(one.blocks); !blocks.empty() || one.blocks.empty()) {
        panels += panel(one, blocks);
      }
    }
    sections += panels.empty() ? "" : section(part, panels);
  }
  return document(whole, headline, sections);
}

std::string Format::write(const std::vector<Block>& blocks) {
  const Overloaded text_of{[&](const Paragraph& block) { return paragraph(block); },
                           [&](const List& block) { return list(block); },
                           [&](const Lines& block) { return lines(block); },
                           [&](const Table& block) { return table(block); },
                           [&](const Finding& block) { return finding(block); },
                           [&](const Problems& block) { return problems(block); },
                           [&](const Measurements& block) { return measurements(block); },
                           [&](const Sweep& block) { return sweep(block); },
                           [&](const Breakdown& block) { return breakdown(block); },
                           [&](const Timeline& block) { return timeline(block); },
                           [&](const Trends& block) { return trends(block); },
                           [&](const Heatmap& block) { return heatmap(block); },
                           [&](const Chart& block) { return chart(block); },
                           [&](const Code& block) { return code(block); }};
  std::string text;
  for (const Block& block : blocks) {
    text += has_no_rows(block) ? "" : std::visit(text_of, block);
  }
  return text;
}

std::string Format::finding(const Finding& block) {
  const Text cause = block.cause + (block.outcome.empty() ? "" : " (" + block.outcome + ")");
  const Text figures = block.figures.empty() ? Text() : ": " + joined(block.figures, "; ");
  return panel({block.title, {}}, write({Paragraph{cause + figures + "."}, block.details}));
}

std::string Format::problems(const Problems& block) {
  Lines simple;
  for (const Problems::Row& row : block.rows) {
    simple.rows.push_back({row.cause, sentence(row.evidence) + " " + sentence(row.remedy)});
  }
  return lines(simple);
}

std::string Format::measurements(const Measurements& block) {
  Table simple{.headings{block.headings.begin(), block.headings.end()}, .left_aligned{0, 5}};
  for (const Measurements::Row& row : block.rows) {
    simple.rows.push_back({row.label, joined({row.value, row.unit}, " "), row.error, row.share,
                           row.expected,
                           joined({row.outcome, joined(row.alerts, "; "), row.remarks}, " ")});
  }
  return table(simple);
}

std::string Format::sweep(const Sweep& block) {
  Table simple{.headings{block.title}};
  simple.headings.insert(simple.headings.end(), block.headings.begin(), block.headings.end());
  for (const Sweep::Row& row : block.rows) {
    simple.rows.push_back({row.label});
    for (const Sweep::Cell& cell : row.cells) {
      simple.rows.back().push_back(joined(
          {cell.value, cell.error, cell.remark.empty() ? "" : "(" + cell.remark + ")"}, " "));
    }
  }
  return table(simple) +
         (block.conclusion.empty() ? "" : paragraph({Text(block.conclusion, Tone::strong)}));
}

std::string Format::breakdown(const Breakdown& block) {
  Table simple{.headings{block.headings.begin(), block.headings.end()}, .left_aligned{0, 3}};
  for (const Breakdown::Row& row : block.rows) {
    simple.rows.push_back({row.cause, format_percent(row.share), row.amount, row.meaning});
  }
  return table(simple);
}

std::string Format::timeline(const Timeline& block) {
  std::map<std::string, char> capitals;
  std::vector<std::string> rows;
  rows.reserve(block.rows.size());
  for (const Timeline::Row& row : block.rows) {
    rows.push_back(
        fmt::format("{:<12.12} {}", row.name, letters_of(row, block.length_ms, capitals)));
  }
  std::string key = "Key: ";
  for (const auto& [cause, capital] : capitals) {
    key += fmt::format("{} {}, ", capital, cause);
  }
  return monospaced(rows) +
         paragraph({key + "and a small letter where it fills under half of its column."});
}

std::string Format::trends(const Trends& block) {
  Table simple{.headings{block.headings.begin(), block.headings.end()}, .left_aligned{0, 2}};
  for (const Trends::Row& row : block.rows) {
    std::vector<double> heights;
    std::ranges::transform(row.points, std::back_inserter(heights),
                           [](const Mark& point) { return 100 - point.at.y; });
    simple.rows.push_back({row.title, joined({row.value, row.unit}, " "), sparkline(heights),
                           std::to_string(heights.size()), row.range});
  }
  return table(simple);
}

// It has no form in plain text. Its figures belong in a table too.
std::string Format::heatmap(const Heatmap& /*block*/) { return ""; }

std::string Format::chart(const Chart& block) {
  const Chart::Options& options = block.options();
  if (options.summary.empty()) {
    return "";
  }
  return panel({block.labels().title, {}},
               paragraph({options.summary}) +
                   (options.sparkline.empty() ? "" : monospaced({sparkline(options.sparkline)})));
}

}  // namespace gpuscope::render
