#include "trace/importers/smi_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>

#include "support/errors.hpp"
#include "support/text.hpp"
#include "trace/importers/lines.hpp"
#include "trace/importers/smi_turns.hpp"
#include "trace/limits.hpp"
#include "trace/memory.hpp"

namespace gpuscope::trace {
namespace {

const std::map<std::string_view, std::optional<double> Sample::*>& numeric_fields() {
  static const std::map<std::string_view, std::optional<double> Sample::*> kFields{
      {"utilization.gpu", &Sample::utilization},
      {"memory.used", &Sample::used_bytes},
      {"memory.total", &Sample::total_bytes},
      {"temperature.gpu", &Sample::temperature_c},
      {"power.draw", &Sample::power_w},
      {"power.draw.average", &Sample::power_w},
      {"power.draw.instant", &Sample::power_w},
      {"power.limit", &Sample::power_limit_w},
      {"enforced.power.limit", &Sample::power_limit_w},
      {"power.default_limit", &Sample::default_power_limit_w},
      {"clocks.sm", &Sample::clock_mhz},
      {"clocks.current.sm", &Sample::clock_mhz},
      {"clocks.gr", &Sample::clock_mhz},
      {"clocks.current.graphics", &Sample::clock_mhz},
      {"clocks.max.sm", &Sample::max_clock_mhz},
      {"clocks.max.gr", &Sample::max_clock_mhz},
      {"clocks.max.graphics", &Sample::max_clock_mhz},
      {"gpm.sm_activity", &Sample::sm_activity},
      {"gpm.sm_occupancy", &Sample::sm_occupancy},
      {"gpm.tensor_activity", &Sample::tensor_activity},
      {"gpm.dram_activity", &Sample::dram_activity},
      {"host.cpu", &Sample::cpu_load},
      {"host.busiest_core", &Sample::busiest_core_load},
      {"elapsed", &Sample::elapsed_s}};
  return kFields;
}

// The bits are NVML's nvmlClocksEventReasons.
void set_reason(Sample& sample, std::string_view reason, std::string_view text) {
  const auto note = [](std::optional<bool>& flag, bool active) {
    flag = flag.value_or(false) || active;
  };
  if (reason == "active" && text.starts_with("0x")) {
    std::uint64_t bits = 0;
    std::from_chars(text.begin() + 2, text.end(), bits, 16);
    note(sample.power_capped, (bits & 0x4U) != 0);
    note(sample.too_hot, (bits & 0x60U) != 0);
    note(sample.braked, (bits & 0x88U) != 0);
  } else if (text == "Active" || text == "Not Active") {
    if (reason == "sw_power_cap") {
      note(sample.power_capped, text == "Active");
    } else if (reason.ends_with("thermal_slowdown")) {
      note(sample.too_hot, text == "Active");
    } else if (reason == "hw_slowdown" || reason == "hw_power_brake_slowdown") {
      note(sample.braked, text == "Active");
    }
  }
}

// As a share, in bytes, or in its own unit.
std::optional<double> reading_of(std::string_view field, std::string_view unit,
                                 std::string_view text, bool decimal_comma) {
  const std::optional<Quantity> number = parse_quantity(text, decimal_comma);
  const bool is_share = field == "utilization.gpu";
  if (!number || number->value < 0 || number->value > 1e9) {
    return std::nullopt;
  }
  if (is_share && (number->value > 100 || !(number->unit.empty() || number->unit == "%"))) {
    throw Error(fmt::format(
        "its utilization reads {:?}, which is no percentage; check the names of its columns",
        text));
  }
  if (field.starts_with("gpm.") || field.starts_with("host.")) {
    return number->value <= 100 ? std::optional(number->value / 100) : std::nullopt;
  }
  const bool in_gib = (number->unit.empty() ? unit : number->unit).starts_with('G');
  const auto bytes = static_cast<double>(in_gib ? kGiB : kMiB);
  return is_share ? number->value / 100
                  : number->value * (field.starts_with("memory.") ? bytes : 1);
}

void start_clock(std::vector<GpuLog>& logs) {
  const std::optional<double> first_s = logs.front().samples.front().at_s;
  for (GpuLog& log : logs) {
    double days_s = 0;
    double last_s = 0;
    for (Sample& sample : log.samples) {
      if (sample.at_s && first_s) {
        // dmon may give the time of day alone.
        days_s +=
            *first_s < 86'400 && *sample.at_s + days_s - *first_s < last_s - 43'200 ? 86'400 : 0;
        sample.at_s = last_s = *sample.at_s + days_s - *first_s;
      } else {
        sample.at_s.reset();
      }
    }
  }
}

}  // namespace

std::optional<double> parse_smi_time(std::string_view text) {
  std::vector<std::string> parts = split(text.substr(0, text.find_first_of("+Z")), "/-: T");
  // A spreadsheet's "31.01.2026".
  if (const std::vector<std::string> date = split(parts.empty() ? "" : parts.front(), ".");
      date.size() == 3) {
    parts.front() = date[0];
    parts.insert(parts.begin(), {date[2], date[1]});
  }
  if (parts.size() < 6 || parts[0].size() != 4) {
    return std::nullopt;
  }
  const auto number = [&](std::size_t at) {
    return static_cast<int>(
        std::clamp<std::int64_t>(parse_integer(parts[at]).value_or(0), 0, 9999));
  };
  namespace chrono = std::chrono;
  const chrono::year_month_day date = chrono::year(number(0)) / number(1) / number(2);
  const std::optional<Quantity> second = parse_quantity(parts[5], true);
  if (!date.ok() || !second || second->value > 61) {
    return std::nullopt;
  }
  return 86'400.0 * static_cast<double>(chrono::sys_days(date).time_since_epoch().count()) +
         3600 * number(3) + 60 * number(4) + second->value;
}

void set_field(SmiRow& row, std::string_view field, std::string_view unit, std::string_view text,
               bool decimal_comma) {
  if (field.ends_with("uuid") && text.starts_with("GPU-")) {
    row.uuid = text;
  }
  if (field == "timestamp") {
    row.sample.at_s = parse_smi_time(text);
  } else if (field == "name" || field == "gpu_name") {
    row.name = text;
  } else if (field == "index" ||
             (row.gpu.empty() && (field.ends_with("uuid") || field.ends_with("bus_id")))) {
    row.gpu = text;
  } else if (field.starts_with("clocks_throttle_reasons.") ||
             field.starts_with("clocks_event_reasons.")) {
    set_reason(row.sample, field.substr(field.find('.') + 1), text);
  } else if (const auto known = numeric_fields().find(field); known != numeric_fields().end()) {
    if (const std::optional<double> value = reading_of(field, unit, text, decimal_comma)) {
      row.sample.*known->second = value;
    }
  }
}

bool is_numeric_field(std::string_view field) { return numeric_fields().contains(field); }

void add_row(std::vector<SmiRow>& rows, SmiRow row) {
  rows.push_back(std::move(row));
  // Once more as the list grows, or as the rows are dealt to their GPUs' lists, which grow too.
  require_room_for(std::ssize(rows), 2 * std::ssize(rows) * std::int64_t{sizeof(SmiRow)});
}

void add_logs(std::vector<SmiRow> rows, const std::string& file, Trace& trace) {
  // As after `tail -c`. Every time counts from the first.
  if (rows.size() > 1 && !rows[0].sample.at_s && rows[1].sample.at_s) {
    rows.erase(rows.begin());
    trace.warnings.push_back(fmt::format("{:?}: left out its first row, which has no time", file));
  }
  if (std::ranges::none_of(rows,
                           [](const SmiRow& row) { return row.sample.utilization.has_value(); })) {
    throw Error(
        "it has no reading of the GPU's utilization; log with `nvidia-smi "
        "--query-gpu=timestamp,index,utilization.gpu,memory.used --format=csv -l 1`");
  }
  if (const Turns turns = rows.front().gpu.empty() ? number_gpus(rows) : Turns{}; turns.gpus > 1) {
    const std::string lost = turns.rows_left_out == 0
                                 ? ""
                                 : fmt::format(", but for {} of incomplete samples",
                                               counted(turns.rows_left_out, "row"));
    trace.warnings.push_back(
        fmt::format("{:?} has no index column; by their pattern, its rows are {} GPUs in turn{}",
                    file, turns.gpus, lost));
  }
  std::vector<GpuLog> logs;
  std::map<std::string, std::size_t> places;
  for (const SmiRow& row : rows) {
    const std::string& gpu = row.gpu;
    const auto [place, is_new] = places.try_emplace(gpu, logs.size());
    if (is_new) {
      const std::int64_t index = parse_integer(gpu).value_or(std::ssize(logs));
      if (index < 0 || index >= kMostGpusOfALog || std::ssize(logs) >= kMostGpusOfALog) {
        throw Error(fmt::format("it names more than {} GPUs; check the names of its columns",
                                kMostGpusOfALog));
      }
      logs.push_back({static_cast<int>(index), row.name, {}, row.uuid});
    }
    Sample& sample = logs[place->second].samples.emplace_back(row.sample);
    // Unlike the time of day, it never jumps.
    sample.at_s = sample.elapsed_s ? sample.elapsed_s : sample.at_s;
  }
  start_clock(logs);
  std::ranges::stable_sort(logs, {}, &GpuLog::device);
  std::ranges::move(logs, std::back_inserter(trace.logs));
}

}  // namespace gpuscope::trace
