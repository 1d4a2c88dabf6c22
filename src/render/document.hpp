#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "render/charts/chart.hpp"
#include "render/text.hpp"

// A result in words, for any format: a document has sections, a section panels, and a panel blocks.
// A block with no rows is left out, and so is a panel or a section that holds only such blocks.
namespace gpuscope::render {

struct Paragraph {
  Text text;
};

struct List {
  std::vector<Text> rows;
};

struct Line {
  std::string label;
  Text text;
};

struct Lines {
  enum class Kind : std::uint8_t {
    prose,     // Sentences beside short labels.
    headline,  // The same, but each stays one line at any width, for `head` and `grep`.
    facts,     // Short values.
    stacked,   // Labels too long for a column of their own.
  };

  std::vector<Line> rows;
  Kind kind = Kind::prose;
};

struct Table {
  std::vector<std::string> headings;
  std::vector<std::vector<Text>> rows;       // Each has a cell for every heading.
  std::vector<std::size_t> left_aligned{0};  // The other columns hold figures.
};

struct Finding {
  std::string cause;
  std::string outcome;  // What became of the cause; it may be empty.
  std::string title;
  std::vector<Text> figures;
  Lines details;
};

struct Problems {
  // The last two are clauses, with no capital and no full stop.
  struct Row {
    std::string cause;
    std::string evidence;
    std::string remedy;
  };

  std::vector<Row> rows;
};

struct Measurements {
  // In percent of its length.
  struct Bar {
    double value = 0;
    std::optional<double> sustained;
    std::optional<std::pair<double, double>> expected;
    std::string tip;
  };
  struct Row {
    std::string label;
    Tone tone = Tone::plain;
    Text outcome;  // In place of all that follows, where there is no value.
    std::string value;
    std::string unit;
    std::string error;
    std::string share;         // "88%", for a column.
    std::string share_phrase;  // The same where no heading says what it is a share of.
    std::string expected;
    std::optional<Bar> bar;
    std::string remarks;
    std::vector<Text> alerts;
  };

  std::array<std::string, 6> headings;  // Of label, value, error, share, expected and remarks.
  std::vector<Row> rows;
};

// One measurement at several sizes, in several ways.
struct Sweep {
  struct Cell {
    std::string value;
    std::string error;
    std::string remark;
  };
  struct Row {
    std::string label;
    std::vector<Cell> cells;
  };

  std::string title;
  std::vector<std::string> headings;  // Of the cells.
  std::vector<Row> rows;
  std::string conclusion;
};

// The parts of a whole.
struct Breakdown {
  struct Row {
    std::string cause;
    double share = 0;
    std::string amount;
    std::string meaning;
  };

  std::array<std::string, 4> headings;
  std::vector<Row> rows;
};

struct Timeline {
  struct Slice {
    double from_ms = 0;
    double to_ms = 0;
    std::string cause;
    std::string tip;
  };
  struct Row {
    std::string name;
    std::vector<Slice> slices;
  };

  double length_ms = 1;
  std::vector<Row> rows;
};

// Figures, each with a sparkline of its earlier values.
struct Trends {
  struct Row {
    std::string title;
    std::string value;
    std::string unit;
    std::vector<Mark> points;
    std::string range;
    std::string caption;
  };

  std::array<std::string, 5> headings;  // Of title, value, sparkline, count of points and range.
  std::vector<Row> rows;
};

// With no headings it is drawn small, and its rows are groups of cells with no names.
struct Heatmap {
  struct Cell {
    std::string style;  // "s0" to "s4", ever darker; "slow"; or "none".
    std::string tip;
  };
  struct Row {
    std::string name;
    std::vector<Cell> cells;
  };

  std::vector<std::string> headings;
  std::vector<Row> rows;
};

// Lines of the user's source. Only a page shows them.
struct Code {
  struct Row {
    std::int64_t number = 0;
    std::string text;
    bool is_marked = false;
  };

  std::vector<Row> rows;
  std::string caveat;
};

using Block = std::variant<Paragraph, List, Lines, Table, Finding, Problems, Measurements, Sweep,
                           Breakdown, Timeline, Trends, Heatmap, Chart, Code>;

// Blocks that belong together: a card on a page. One block alone makes a panel with no title.
struct Panel {
  Panel(std::convertible_to<Block> auto block) : blocks{std::move(block)} {}
  Panel(Text its_title, std::vector<Block> its_blocks, Text its_note = {})
      : title(std::move(its_title)), blocks(std::move(its_blocks)), note(std::move(its_note)) {}

  Text title;
  std::vector<Block> blocks;
  Text note;
};

struct Section {
  enum class Layout : std::uint8_t {
    stacked,
    grid,    // Side by side, where there is room.
    packed,  // Many small panels, as close as they go.
    strips,  // Charts over one x axis.
  };

  std::string id;  // For links into a page; it may be empty, like the title.
  std::string title;
  std::string note;  // Read before the panels.
  std::vector<Key> legend;
  Layout layout = Layout::stacked;
  std::vector<Panel> panels;
  std::string footnote;  // Read after them.
};

// The one figure that stands beside a title.
struct Score {
  std::string name;
  std::string value;
  std::string remark;
  std::string tip;
};

struct Document {
  Text title;
  Tone verdict = Tone::plain;  // Plain where there is none.
  std::vector<Text> subtitles;
  std::optional<Score> score;
  std::vector<Block> headline;
  std::vector<Section> sections;
  std::string footnote;
  // These two are for a page alone. With the second, which is JSON, its script adds the views.
  std::vector<Score> figures;
  std::string run_data;
};

inline constexpr std::string_view kRunDataTag = R"(<script type="application/json" id="run">)";

// How much a document holds: everything, for pages, or what suits a terminal.
struct Extent {
  static Extent full() { return {.is_full = true}; }
  static Extent brief(int columns) { return {.columns = columns}; }

  // For words that a brief document leaves out.
  std::string detail(const std::string& words) const { return is_full ? words : ""; }

  bool is_full = false;
  int columns = 0;  // Of a brief one.
};

}  // namespace gpuscope::render
