// The table that plain nvidia-smi draws, once or again and again. Each GPU has two lines that
// matter:
//
//   |   0  NVIDIA H200          On  |   00000000:00:06.0 Off |               0 |
//   | N/A   60C    P0  694W /  700W |  135897MiB / 143771MiB |   100%  Default |

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "support/text.hpp"
#include "trace/importers/importers.hpp"
#include "trace/importers/lines.hpp"
#include "trace/importers/smi_log.hpp"

namespace gpuscope::trace {
namespace {

using Words = std::vector<std::string>;

// From "Fri Dec 25 14:58:40 2026".
std::optional<double> time_of(std::string_view line) {
  const Words words = split(line, " \t\"");
  const std::size_t month =
      words.size() == 5 ? std::string_view("JanFebMarAprMayJunJulAugSepOctNovDec").find(words[1])
                        : std::string_view::npos;
  if (month == std::string_view::npos) {
    return std::nullopt;
  }
  return parse_smi_time(fmt::format("{}/{}/{} {}", words[4], month / 3 + 1, words[2], words[3]));
}

void read_readings(const Words& boxes, SmiRow& row) {
  // Either side may be N/A or ERR!.
  const std::size_t slash = boxes[0].rfind(" /");
  for (const auto& [part, field] :
       {std::pair{boxes[0].substr(0, slash), "power.draw"},
        std::pair{boxes[0].substr(std::min(slash, boxes[0].size())), "power.limit"}}) {
    for (const std::string& word : split(part, " /")) {
      if (word.ends_with('C') || word.ends_with('W')) {
        set_field(row, word.ends_with('C') ? "temperature.gpu" : field, "", word);
      }
    }
  }
  if (const Words memory = split(boxes[1], " /"); memory.size() == 2) {
    set_field(row, "memory.used", "", memory[0]);
    set_field(row, "memory.total", "", memory[1]);
  }
  if (const Words use = split(boxes[2], " "); !use.empty() && use.front().ends_with('%')) {
    set_field(row, "utilization.gpu", "", use.front());
  }
}

}  // namespace

bool has_many_smi_boxes(std::string_view head) {
  std::size_t from = 0;
  for (int table = 0; table < 3 && from != std::string_view::npos; ++table) {
    from = head.find("GPU-Util", from + 1);
  }
  return from != std::string_view::npos && is_smi_boxes(head);
}

bool is_smi_boxes(std::string_view head) {
  return contains_any(head, {"GPU-Util"}) && contains_any(head, {"Memory-Usage"});
}

std::string read_smi_boxes(Input& input, const LoadOptions& options, Trace& trace) {
  LineReader lines(input);
  std::vector<SmiRow> rows;
  std::optional<double> at_s;
  std::optional<SmiRow> opened;
  bool in_table = false;
  std::int64_t strays = 0;
  while (const std::optional<std::string_view> whole = lines.next()) {
    // A spreadsheet may have put the line in quotes.
    const std::string_view line = trimmed(whole->substr(whole->starts_with('"') ? 1 : 0));
    const Words boxes = split(line, "|\"");
    in_table = line.starts_with('|') || (line.starts_with('+') && !line.ends_with('+'));
    strays += !in_table && contains_any(line, {" %,", " MiB,"}) ? 1 : 0;
    if (!line.starts_with('|') || boxes.size() != 3 || std::ranges::count(line, '|') != 4) {
      at_s = line.starts_with('|') || !time_of(line) ? at_s : time_of(line);
    } else if (opened) {
      read_readings(boxes, *opened);
      add_row(rows, *opened);
      opened.reset();
    } else if (const Words words = split(boxes[0], " ");
               words.size() > 2 && parse_integer(words[0]) && contains_any(boxes[1], {":"})) {
      opened = {{.at_s = at_s},
                words[0],
                fmt::to_string(fmt::join(words.begin() + 1, words.end() - 1, " "))};
    }
  }
  // As at the start and the end of a job's output.
  if (options.in_folder && !rows.empty() &&
      std::ranges::count(rows, rows.front().gpu, &SmiRow::gpu) <= 2) {
    throw Error(
        "it shows nvidia-smi's table only once or twice, which is no log; name it to read it");
  }
  if (strays > 0) {
    trace.warnings.push_back(fmt::format(
        "{:?}: left out {} outside its tables; if they are a log, give them a file of their own",
        input.file().string(), counted(strays, "line")));
  }
  add_logs(std::move(rows), input.file().string(), trace);
  if (in_table || input.cut_short()) {
    trace.warnings.push_back(
        fmt::format("{:?} is cut short within a table", input.file().string()));
  }
  return "nvidia-smi tables";
}

}  // namespace gpuscope::trace
