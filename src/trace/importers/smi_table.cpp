// nvidia-smi --query-gpu=… --format=csv, with or without its header and its units.

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "support/text.hpp"
#include "trace/importers/importers.hpp"
#include "trace/importers/lines.hpp"
#include "trace/importers/smi_log.hpp"

namespace gpuscope::trace {
namespace {

using Cells = std::vector<std::string>;

bool is_header(const Cells& cells) {
  return std::ranges::any_of(cells, [](const std::string& cell) {
    const std::string name = name_and_unit(cell).first;
    return name.find('.') != std::string::npos && is_numeric_field(name);
  });
}

bool is_absent(std::string_view cell) {
  return cell == "N/A" || (cell.starts_with('[') && cell.ends_with(']'));
}

// The unit of a cell that is a reading: empty for a bare number.
std::optional<std::string> unit_of(const std::string& cell) {
  const std::optional<Quantity> number = parse_quantity(cell, false);
  for (const std::string_view unit : {"", "%", "MiB", "GiB", "W", "MHz"}) {
    if (number && number->unit == unit && !parse_smi_time(cell)) {
      return number->unit;
    }
  }
  return std::nullopt;
}

// Unlike a title or a message, a row is mostly readings.
bool is_row(const Cells& cells) {
  const auto readings = std::ranges::count_if(cells, [](const std::string& cell) {
    return unit_of(cell) || is_absent(cell) || parse_smi_time(cell) || cell.ends_with("Active");
  });
  return 3 * readings >= std::ssize(cells);
}

// Whether a column counts 0, 1, 2, 0, 1, 2, or the like for some of a machine's GPUs.
bool counts_gpus(const std::vector<Cells>& rows, std::size_t column) {
  const auto index = [&](std::size_t at) { return parse_integer(rows[at][column]).value_or(-1); };
  std::size_t turn = 1;
  while (turn < rows.size() && index(turn) > index(turn - 1)) {
    ++turn;
  }
  for (std::size_t at = 0; at < rows.size(); ++at) {
    if (index(at) < 0 || index(at) >= 16 || index(at) != index(at % turn)) {
      return false;
    }
  }
  return turn > 1 && turn < rows.size();
}

// Used memory is the column that moves or, where none does, the smallest.
void name_memory(const std::vector<Cells>& rows, const std::vector<std::size_t>& columns,
                 Cells& names) {
  const auto value = [](const Cells& row, std::size_t column) {
    return parse_quantity(row[column], false).value_or(Quantity{}).value;
  };
  const auto is_total = [&](std::size_t column) {
    return columns.size() > 1 && std::ranges::all_of(rows, [&](const Cells& row) {
             return row[column] == rows.front()[column] &&
                    std::ranges::all_of(columns, [&](std::size_t other) {
                      return value(row, other) <= value(row, column);
                    });
           });
  };
  const auto total = std::ranges::find_if(columns, is_total);
  if (total != columns.end()) {
    names[*total] = "memory.total";
  }
  // With three, used cannot be told from free.
  if (columns.size() == 1 || (columns.size() == 2 && total != columns.end())) {
    names[columns[total == columns.begin() ? 1 : 0]] = "memory.used";
  }
}

Cells guess_columns(const std::vector<Cells>& rows) {
  Cells names(rows.front().size());
  std::vector<std::size_t> memory;
  const auto claim = [&](std::size_t column, const std::string& name) {
    names[column] = std::ranges::find(names, name) == names.end() ? name : "";
  };
  for (std::size_t column = 0; column < names.size(); ++column) {
    const auto known =
        std::ranges::find_if(rows, [&](const Cells& row) { return !is_absent(row[column]); });
    const std::string& cell = (known == rows.end() ? rows.front() : *known)[column];
    const std::optional<std::string> unit = unit_of(cell);
    if (parse_smi_time(cell)) {
      claim(column, "timestamp");
    } else if (unit == "%") {
      claim(column, "utilization.gpu");
    } else if (unit == "MiB") {
      memory.push_back(column);
    } else if (unit == "W") {
      claim(column, "power.draw");
    } else if (unit == "" && counts_gpus(rows, column)) {
      claim(column, "index");
    } else if (cell.starts_with("GPU-")) {
      claim(column, "uuid");
    } else if (contains_any(cell, {"NVIDIA ", "Tesla ", "GeForce ", "Quadro "})) {
      claim(column, "name");
    }
  }
  name_memory(rows, memory, names);
  return names;
}

class SmiTable {
 public:
  SmiTable(Cells columns, std::string file) : given_(std::move(columns)), file_(std::move(file)) {}

  void add(std::string_view line, bool is_unfinished) {
    const char separator = separator_of(line);
    Cells cells = cells_of(line, separator);
    if (is_header(cells)) {
      // A run that was appended to a cut line has its header on that line.
      if (!header_.empty() && cells.back() == header_.back() && cells.size() >= header_.size() &&
          cells[cells.size() - header_.size()].ends_with(header_.front())) {
        misfits_ += cells == header_ ? 0 : 1;
        ++block_;
        return;
      }
      // What only looked like rows before the first header was a title.
      if (header_.empty() && !pending_.empty() && pending_.front().size() != cells.size()) {
        pending_.clear();
      }
      header_ = std::move(cells);
      decimal_comma_ = separator == ';';
      convert_pending(header_);
      ++block_;
    } else if (!header_.empty()) {
      add_under_header(header_.size() == 1 ? Cells{std::string(trimmed(line))} : cells,
                       is_unfinished);
    } else if (is_row(cells)) {
      decimal_comma_ = separator == ';';
      if (is_unfinished && !pending_.empty() && looks_cut(cells, pending_.back())) {
        cut_short = true;
      } else {
        pending_.push_back(std::move(cells));
      }
      // Enough to tell the columns by.
      if (pending_.size() == 5000) {
        name_pending();
      }
    } else {
      add_other(std::move(cells));
    }
  }

  void finish(Trace& trace) {
    if (header_.empty()) {
      name_pending();
    }
    if (guess_) {
      trace.warnings.push_back(*guess_);
    }
    if (rows_.empty()) {
      throw Error("it has a header but no samples; let nvidia-smi run for longer");
    }
    add_logs(std::move(rows_), file_, trace);
    if (misfits_ > 0) {
      trace.warnings.push_back(fmt::format("{:?}: left out {} that did not fit its columns", file_,
                                           counted(misfits_, "line")));
    }
  }

  bool cut_short = false;

 private:
  // A last "9" with no unit and no line end may have been "97", like the one above it.
  static bool looks_cut(const Cells& cells, const Cells& before) {
    return cells.size() != before.size() || cells.back().empty() ||
           (unit_of(cells.back()) == "" && cells.back().size() < before.back().size()) ||
           (!is_absent(cells.back()) && !is_absent(before.back()) &&
            unit_of(cells.back()) != unit_of(before.back()));
  }

  void add_other(Cells cells) {
    ++other_lines_;
    if (other_lines_ > 200 && pending_.size() < other_lines_) {
      throw Foreign("it is text, but no log of a GPU");
    }
    if (pending_.empty()) {
      unknown_header_ = std::move(cells);
    }
  }

  void add_under_header(const Cells& cells, bool is_unfinished) {
    if (is_unfinished && looks_cut(cells, last_.empty() ? cells : last_)) {
      cut_short = true;
    } else {
      convert(last_ = cells, header_);
    }
  }

  void name_pending() {
    header_ = name_columns();
    convert_pending(header_);
  }

  Cells name_columns() {
    if (pending_.empty()) {
      throw Foreign("it is text, but no log of a GPU");
    }
    const std::size_t width = pending_[pending_.size() / 2].size();
    misfits_ += static_cast<std::int64_t>(
        std::erase_if(pending_, [&](const Cells& row) { return row.size() != width; }));
    if (!given_.empty()) {
      if (given_.size() != width) {
        throw Error(fmt::format("it has {}, but --columns names {}",
                                counted(static_cast<std::int64_t>(width), "column"),
                                given_.size()));
      }
      return given_;
    }
    if (width > 1 && unknown_header_.size() == width &&
        std::ranges::none_of(unknown_header_, &std::string::empty)) {
      throw Foreign(
          "it is a table, but its header is not nvidia-smi's (if it is a GPU's log, name its "
          "columns with --columns)");
    }
    Cells names = guess_columns(pending_);
    const auto share = std::ranges::find(names, "utilization.gpu");
    if (share == names.end()) {
      if (other_lines_ > 0 && names.front() != "timestamp") {
        throw Foreign(
            "it is text, but no log of a GPU (for one with no header, name its columns with "
            "--columns)");
      }
      throw Error(
          "it has no header, and no units that show the GPU's utilization; name its columns with "
          "--columns, as in --columns timestamp,utilization.gpu,memory.used");
    }
    const auto total = std::ranges::find(names, "memory.total");
    guess_ = fmt::format(
        "{:?} has no header, so its first percentage, in column {}, is taken as the "
        "GPU's utilization{}; if it is not, name the columns with --columns",
        file_, share - names.begin() + 1,
        // Where neither moves, used and free look like these two.
        total == names.end()
            ? ""
            : fmt::format(", and column {} as its total memory", total - names.begin() + 1));
    return names;
  }

  void convert_pending(const Cells& names) {
    for (const Cells& cells : std::exchange(pending_, {})) {
      convert(cells, names);
    }
  }

  void convert(const Cells& cells, const Cells& names) {
    if (cells.size() != names.size()) {
      ++misfits_;
      return;
    }
    SmiRow row{.block = block_};
    for (std::size_t at = 0; at < cells.size(); ++at) {
      const auto [name, unit] = name_and_unit(names[at]);
      set_field(row, name, unit, cells[at], decimal_comma_);
    }
    if (row.sample.utilization || is_row(cells) || std::ranges::any_of(cells, is_absent)) {
      add_row(rows_, std::move(row));
    } else {
      ++misfits_;
    }
  }

  Cells given_;
  std::string file_;
  Cells header_;
  Cells unknown_header_;
  Cells last_;
  std::optional<std::string> guess_;
  bool decimal_comma_ = false;
  std::vector<Cells> pending_;
  std::vector<SmiRow> rows_;
  std::size_t block_ = 0;
  std::size_t other_lines_ = 0;
  std::int64_t misfits_ = 0;
};

}  // namespace

bool is_text(std::string_view head) {
  return head.substr(0, 4096).find('\0') == std::string_view::npos;
}

bool has_smi_header(std::string_view head) {
  return is_text(head) &&
         std::ranges::any_of(split(head.substr(0, 16'384), "\r\n"), [](const std::string& line) {
           return contains_any(line, {"utilization.gpu"}) && !contains_any(line, {"--query"}) &&
                  is_header(cells_of(line, separator_of(line)));
         });
}

std::string read_smi_table(Input& input, const LoadOptions& options, Trace& trace) {
  SmiTable table(options.columns, input.file().string());
  LineReader lines(input);
  while (const std::optional<std::string_view> line = lines.next()) {
    table.add(*line, lines.is_unfinished());
  }
  table.finish(trace);
  if (table.cut_short || input.cut_short()) {
    trace.warnings.push_back(
        fmt::format("{:?} is cut short: its last line is left out", input.file().string()));
  }
  return "nvidia-smi log";
}

}  // namespace gpuscope::trace
