// nvidia-smi dmon: columns between spaces, under a header that starts with '#'.

#include <fmt/format.h>

#include <algorithm>

#include "support/text.hpp"
#include "trace/importers/importers.hpp"
#include "trace/importers/lines.hpp"
#include "trace/importers/smi_log.hpp"

namespace gpuscope::trace {
namespace {

using Words = std::vector<std::string>;

// Newer versions also write it with commas.
Words words_of(std::string_view line) { return split(line, "# \t,;\""); }

bool is_dmon_header(std::string_view line) {
  if (!contains_any(line.substr(0, 48), {"gpu"})) {
    return false;
  }
  const Words words = words_of(line);
  const auto gpu = std::ranges::find(words, "gpu");
  return gpu != words.end() && gpu - words.begin() <= 2 &&
         std::any_of(gpu, words.end(), [](const std::string& word) {
           return word == "sm" || word == "pwr" || word == "pclk" || word == "fb";
         });
}

SmiRow row_of(const Words& header, const Words& words) {
  static const std::map<std::string_view, std::string_view> kFields{
      {"gpu", "index"},      {"sm", "utilization.gpu"},    {"fb", "memory.used"},
      {"pwr", "power.draw"}, {"gtemp", "temperature.gpu"}, {"temp", "temperature.gpu"},
      {"pclk", "clocks.sm"}};
  SmiRow row;
  std::string date = "1970/01/01";
  for (std::size_t at = 0; at < header.size(); ++at) {
    const std::string& word = words[at];
    if (const auto field = kFields.find(header[at]); field != kFields.end()) {
      set_field(row, field->second, "", word);
    } else if (header[at] == "Date" && word.size() == 8) {
      date = fmt::format("{}/{}/{}", word.substr(0, 4), word.substr(4, 2), word.substr(6));
    } else if (header[at] == "Time") {
      row.sample.at_s = parse_smi_time(fmt::format("{} {}", date, word));
    } else if (header[at] == "pviol" && word != "-") {
      row.sample.power_capped = word != "0";
    } else if (header[at] == "tviol" && word != "-") {
      row.sample.too_hot = word != "0";
    }
  }
  return row;
}

}  // namespace

bool is_smi_dmon(std::string_view head) {
  return std::ranges::any_of(split(head.substr(0, 16'384), "\r\n"), is_dmon_header);
}

std::string read_smi_dmon(Input& input, const LoadOptions& /*options*/, Trace& trace) {
  const std::string file = input.file().string();
  LineReader lines(input);
  Words header;
  std::vector<SmiRow> rows;
  std::int64_t misfits = 0;
  while (const std::optional<std::string_view> line = lines.next()) {
    if (is_dmon_header(*line)) {
      header = words_of(*line);
      if (std::ranges::find(header, "pid") != header.end()) {
        throw Error(
            "it is from `nvidia-smi pmon`, which is about processes; log with `nvidia-smi dmon`");
      }
    } else if (!header.empty() && !contains_any(*line, {"Idx"})) {
      const Words words = words_of(*line);
      SmiRow row = words.size() == header.size() ? row_of(header, words) : SmiRow{};
      if (parse_integer(row.gpu)) {
        add_row(rows, std::move(row));
      } else {
        ++misfits;
      }
    }
  }
  add_logs(std::move(rows), file, trace);
  if (misfits > 0 || input.cut_short()) {
    trace.warnings.push_back(
        fmt::format("{:?} is cut short or damaged: left out {}", file, counted(misfits, "line")));
  }
  return "nvidia-smi dmon log";
}

}  // namespace gpuscope::trace
