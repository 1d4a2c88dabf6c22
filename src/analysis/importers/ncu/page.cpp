#include "analysis/importers/ncu/page.hpp"

#include <algorithm>
#include <cctype>
#include <optional>

#include "analysis/importers/text/lines.hpp"
#include "analysis/importers/text/numbers.hpp"
#include "analysis/trace/memory.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;

// Its views are into the line.
struct NcuHeading {
  std::string_view kernel;
  std::string_view grid;
  std::string_view block;
  std::string_view device;
  std::string_view invocations;
  std::size_t margin = 0;
};

// The number in ", Device 0, ".
std::string_view number_after(std::string_view text, std::string_view words) {
  const std::size_t at = text.find(words);
  text = at == kNowhere ? "" : text.substr(at + words.size());
  text = text.substr(0, text.find(", "));
  return !text.empty() && is_digit(text.front()) ? trimmed(text) : "";
}

bool is_dimensions(std::string_view text) {
  return std::ranges::count(text, ',') == 2 && text.find_first_not_of("(), 0123456789") == kNowhere;
}

// Finds "(2048, 1, 1)x(256, 1, 1)", and returns where it starts.
std::size_t find_launch_config(std::string_view line, NcuHeading& heading) {
  const std::size_t times = line.rfind(")x(");
  const std::size_t start = times == kNowhere ? kNowhere : line.rfind('(', times);
  if (start == kNowhere) {
    return kNowhere;
  }
  const std::string_view grid = line.substr(start, times + 1 - start);
  std::string_view block = line.substr(times + 2);
  block = block.substr(0, block.find(')') + 1);
  if (!is_dimensions(grid) || !is_dimensions(block)) {
    return kNowhere;
  }
  heading.grid = grid;
  heading.block = block;
  return start;
}

// After the kernel's name, by version and for a launch or a summary:
//   (8, 1, 1)x(256, 1, 1), Context 1, Stream 7, Device 0, CC 8.0
//   , 2022-Mar-08 11:42:07, Context 1, Stream 7
//   (8, 1, 1)x(256, 1, 1), Device 0, CC 8.0, Invocations 12
//   , Block Size 256, Grid Size 8, Device 0, 12 invocations
std::optional<NcuHeading> ncu_heading_of(std::string_view line) {
  line = line.substr(0, line.find_last_not_of(" \t") + 1);
  NcuHeading heading;
  const std::size_t end = std::min(
      {find_launch_config(line, heading), line.rfind(", Context "), line.rfind(", Block Size ")});
  if (end == kNowhere) {
    return std::nullopt;
  }
  const std::string_view facts = line.substr(end);
  heading.device = number_after(facts, ", Device ");
  if (facts.ends_with(" invocations") || facts.ends_with(" invocation")) {
    const std::string_view rest = facts.substr(0, facts.rfind(' '));
    heading.invocations = number_after(rest.substr(rest.rfind(", ") + 1), " ");
  } else {
    heading.invocations = number_after(facts, ", Invocations ");
  }
  if (heading.grid.empty()) {
    heading.grid = number_after(facts, ", Grid Size ");
    heading.block = number_after(facts, ", Block Size ");
  }
  if (heading.invocations.empty() && facts.find(", Stream ") == kNowhere &&
      !facts.ends_with(heading.block.empty() ? "\n" : heading.block)) {
    return std::nullopt;
  }
  std::string_view name = line.substr(0, end);
  name = name.substr(0, name.find_last_not_of(' ') + 1);
  if (const std::size_t date = name.rfind(", 20");
      date != kNowhere && is_digit(name.back()) && name.find(':', date) == name.size() - 6) {
    name = name.substr(0, date);
  }
  // A heading is indented by two spaces, and no name has two in a row.
  if (const std::size_t indent = name.rfind("  "); indent != kNowhere) {
    heading.margin = name.substr(0, indent).find_last_not_of(" \t") + 1;
  }
  heading.kernel = trimmed(name.substr(heading.margin));
  return heading.kernel.empty() ? std::nullopt : std::optional(heading);
}

bool starts_advice(std::string_view line) {
  return line.starts_with("OPT ") || line.starts_with("WRN ") || line.starts_with("INF ") ||
         line.starts_with("ERR ");
}

// No word of a metric's name or unit starts with a digit.
std::size_t start_of_values(std::string_view row) {
  for (std::size_t at = 1; at < row.size(); ++at) {
    if ((row[at - 1] == ' ' || row[at - 1] == '\t') && is_digit(row[at])) {
      return at;
    }
  }
  return kNowhere;
}

// What follows the values is a person's note, as in "12.5   <-- CRITICAL" or "12.5  2x too low".
std::size_t end_of_values(std::string_view text) {
  std::size_t end = 0;
  for (std::size_t at = 0; at < text.size() && is_digit(text[at]);
       at = text.find_first_not_of(" \t", end)) {
    const std::string_view word = text.substr(at, text.find_first_of(" \t<#(", at) - at);
    const std::size_t length = word.find_last_of("0123456789") + 1;
    if (at > 0 && length < word.size() &&
        std::isalpha(static_cast<std::uint8_t>(word[length])) != 0) {
      break;
    }
    end = at + length;
  }
  return end;
}

// The last of a summary's minimum, maximum and average. Spaces may also part their thousands.
std::string_view average_among(std::string_view values) {
  const std::size_t gap =
      split(values, " \t").size() == 3 ? values.find_last_of(" \t") : values.rfind("  ");
  return trimmed(values.substr(gap + 1));
}

}  // namespace

bool NcuPage::is_in(std::string_view head) {
  return !contains_any(head, {R"("traceEvents")"}) &&
         contains_any(head, {"Section: ", "Metric Name", "gpu__time_duration", " Duration "}) &&
         has_line(head, {")x(", ", Context ", ", Block Size "},
                  [](std::string_view line) { return ncu_heading_of(line).has_value(); });
}

bool NcuPage::add(std::string_view line, bool is_unfinished) {
  std::string_view rest = line;
  const std::string_view label = take_host(rest);
  if (add_heading(rest, label)) {
    return true;
  }
  // "Section:" looks like a label too.
  const auto labelled = outputs_.find(label);
  const std::string_view text = trimmed(rest);
  if (const std::string_view device = text.starts_with("Device ") ? number_after(text, " ") : "";
      parse_integer(device)) {
    device_ = device;
  } else if (labelled != outputs_.end()) {
    add_below_heading(rest, is_unfinished, labelled->second);
  } else if (const auto plain = outputs_.find(""); plain != outputs_.end()) {
    add_below_heading(line, is_unfinished, plain->second);
  }
  return false;
}

bool NcuPage::add_heading(std::string_view line, std::string_view label) {
  const std::optional<NcuHeading> heading = ncu_heading_of(line);
  if (!heading) {
    return false;
  }
  Block& block = blocks_.emplace_back();
  require_room_for(std::ssize(blocks_), std::ssize(blocks_) * std::int64_t{3 * sizeof(Counters)});
  block.is_summary = !heading->invocations.empty();
  block.launch.set("Invocations", "", heading->invocations, numbers_);
  block.launch.set("Kernel Name", "", heading->kernel, numbers_);
  block.launch.set("Grid Size", "", heading->grid, numbers_);
  block.launch.set("Block Size", "", heading->block, numbers_);
  block.launch.set("Device", "",
                   heading->device.empty() && block.is_summary ? device_ : heading->device,
                   numbers_);
  Output& output = outputs_[std::string(label)];
  output = {.block = &block, .margin = heading->margin, .closes_tables = output.closes_tables};
  return true;
}

void NcuPage::add_below_heading(std::string_view line, bool is_unfinished, Output& output) {
  line = trimmed(line.substr(std::min(output.margin, line.size())));
  Place& place = output.place;
  if (line.starts_with("Section: ")) {
    place = Place::before_tables;
  } else if (place == Place::advice || starts_advice(line)) {
    // It quotes figures, and may have tables of its own.
    place = Place::advice;
  } else if (line.starts_with("---")) {
    output.closes_tables = output.closes_tables || place == Place::table_rows;
    place = place == Place::table_rows ? Place::after_table : Place::table_top;
  } else if (place == Place::after_table) {
    return;
  } else if (is_unfinished) {
    // A value that was cut would be read as a smaller one.
    ends_within_row_ = true;
  } else if (add_metric(line, place != Place::before_tables, *output.block) &&
             place == Place::table_top) {
    place = Place::table_rows;
  }
}

// False for a line that is no metric's row.
bool NcuPage::add_metric(std::string_view row, bool is_in_table, Block& block) {
  constexpr std::string_view kDeviceName = "device__attribute_display_name";
  if (row.starts_with(kDeviceName)) {
    const std::string_view names = trimmed(row.substr(kDeviceName.size()));
    block.launch.set(kDeviceName, "", trimmed(names.substr(names.rfind("  ") + 1)), numbers_);
    return true;
  }
  const std::size_t start = start_of_values(row);
  if (start == kNowhere) {
    return row.ends_with("n/a");
  }
  const std::string_view values = row.substr(start, end_of_values(row.substr(start)));
  const std::string_view note = row.substr(start + values.size());
  std::string_view name = trimmed(row.substr(0, start));
  if (name.ends_with(':') || name.ends_with('=')) {
    return false;
  }
  std::string_view unit;
  if (const std::size_t gap = name.find_last_of(" \t");
      gap != kNowhere && (name.ends_with('%') || !reads(name))) {
    unit = name.substr(gap + 1);
    name = trimmed(name.substr(0, gap));
  }
  if (!note.empty()) {
    // The program's own sentences have numbers in them too.
    if (!reads(name) ||
        (!is_in_table && !note.starts_with("  ") && !contains_any(note, {"<-", "←", "#"}))) {
      return false;
    }
    const std::string_view word = trimmed(note).substr(0, trimmed(note).find_first_of(" \t<"));
    unit = unit.empty() && (word == "%" || seconds_in(word)) ? word : unit;
  }
  if (reads(name)) {
    block.launch.set(name, unit, block.is_summary ? average_among(values) : values, numbers_);
  }
  has_metrics_ = block.has_metrics = true;
  return true;
}

// The raw page has a thousand metrics, and the same for each launch.
bool NcuPage::reads(std::string_view name) {
  constexpr std::size_t kMostNames = 100'000;
  if (const auto known = read_names_.find(name); known != read_names_.end()) {
    return known->second;
  }
  const bool is_read = NcuLaunch::reads(name);
  if (read_names_.size() < kMostNames && name.size() < 200) {
    read_names_.emplace(name, is_read);
  }
  return is_read;
}

bool NcuPage::is_cut_short() const {
  return has_metrics_ &&
         (ends_within_row_ || std::ranges::any_of(outputs_, [](const auto& labelled) {
            const Output& output = labelled.second;
            return !output.block->has_metrics || output.place == Place::table_top ||
                   (output.closes_tables && output.place == Place::table_rows);
          }));
}

void NcuPage::append_to(std::vector<Counters>& all) const {
  const DecimalMark mark = numbers_.marks.winner_or(DecimalMark::point);
  for (const Block& block : blocks_) {
    if (block.has_metrics) {
      all.push_back(block.launch.counters(mark));
    }
  }
}

}  // namespace gpuscope::trace
