// Nsight Compute's CSV: a metric in each row, a launch in each row, or a launch in each column.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "support/text.hpp"
#include "trace/builder.hpp"
#include "trace/importers/event.hpp"
#include "trace/importers/importers.hpp"
#include "trace/importers/lines.hpp"
#include "trace/importers/ncu_stalls.hpp"
#include "trace/memory.hpp"

namespace gpuscope::trace {
namespace {

using Cells = std::vector<std::string>;

bool is_ncu_header(const Cells& cells) {
  const auto has = [&](std::string_view name) {
    return std::ranges::find(cells, name) != cells.end();
  };
  return cells.size() > 1 && cells.front() == "ID" &&
         (has("Kernel Name") || has("Function Name") || has("Demangled Name") ||
          parse_integer(cells[1]));
}

std::optional<double> seconds_in(std::string_view unit) {
  static const std::map<std::string_view, double> kUnits{
      {"ns", 1e-9}, {"nsecond", 1e-9}, {"us", 1e-6}, {"usecond", 1e-6}, {"µs", 1e-6},
      {"ms", 1e-3}, {"msecond", 1e-3}, {"s", 1},     {"second", 1}};
  const auto found = kUnits.find(unit);
  return found == kUnits.end() ? std::nullopt : std::optional(found->second);
}

struct Share {
  std::string_view label;  // On the details page.
  std::string_view metric;
  std::optional<double> Counters::* field;
};

constexpr std::array kShares{
    Share{"Achieved Occupancy", "sm__warps_active.avg.pct_of_peak_sustained_active",
          &Counters::occupancy},
    Share{"Compute (SM) Throughput", "sm__throughput.avg.pct_of_peak_sustained_elapsed",
          &Counters::compute_throughput},
    Share{"SM [%]", "Compute (SM) [%]", &Counters::compute_throughput},
    Share{"Memory Throughput", "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
          &Counters::memory_throughput},
    Share{"Memory [%]", "SOL Memory", &Counters::memory_throughput},
    Share{"sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed",
          "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active",
          &Counters::tensor_activity},
};

// What a file with chosen metrics may have instead; the whole memory system is at least that busy.
bool is_dram_share(std::string_view name) {
  return name == "DRAM Throughput" ||
         name == "dram__throughput.avg.pct_of_peak_sustained_elapsed" ||
         name == "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed";
}

struct NcuLaunch : Counters {
  StallMetrics stall_metrics;
};

// A launch is copied out of its table, and then into the trace.
constexpr std::int64_t kLaterBytesOfALaunch = 3 * sizeof(NcuLaunch);

class NcuTable {
 public:
  explicit NcuTable(std::string_view header_line)
      : separator_(separator_of(header_line)),
        header_(cells_of(header_line, separator_)),
        is_transposed_(parse_integer(header_[1]).has_value()),
        name_column_(column("Metric Name")),
        unit_column_(column("Metric Unit")),
        value_column_(column("Metric Value")) {
    if (is_transposed_) {
      require_memory(std::ssize(header_) * kLaterBytesOfALaunch);
      launches.resize(header_.size() - 1);
    }
  }

  // False for a line that is no whole row.
  bool add(std::string_view line) {
    const Cells cells = cells_of(line, separator_);
    if (is_transposed_) {
      const auto [name, unit] = name_and_unit(cells.front());
      for (std::size_t at = 1; at < cells.size() && cells.size() == header_.size(); ++at) {
        set(launches[at - 1], name, unit, cells[at]);
      }
      return cells.size() == header_.size();
    }
    if (cells.size() == header_.size() && cells.front().empty()) {
      units_ = cells;
      return true;
    }
    const bool by_metric = value_column_ < header_.size();
    if (!parse_integer(cells.front()) ||
        cells.size() < (by_metric ? value_column_ + 1 : header_.size())) {
      return false;
    }
    if (!by_metric || std::exchange(last_id_, cells.front()) != cells.front()) {
      add_launch(cells);
    }
    if (by_metric && name_column_ < cells.size()) {
      set(launches.back(), cells[name_column_],
          unit_column_ < cells.size() ? cells[unit_column_] : "", cells[value_column_]);
    }
    return true;
  }

  void append_to(std::vector<Counters>& all) const {
    for (const NcuLaunch& launch : launches) {
      if (!launch.kernel.empty()) {
        all.emplace_back(launch).stalls = launch.stall_metrics.shares();
      }
    }
  }

  std::vector<NcuLaunch> launches;

 private:
  std::size_t column(std::string_view name) const {
    return static_cast<std::size_t>(std::ranges::find(header_, name) - header_.begin());
  }

  void add_launch(const Cells& cells) {
    launches.emplace_back();
    require_room_for(std::ssize(launches), std::ssize(launches) * kLaterBytesOfALaunch);
    for (std::size_t at = 0; at < std::min(cells.size(), header_.size()); ++at) {
      const auto [name, unit] = name_and_unit(header_[at]);
      set(launches.back(), name, at < units_.size() ? units_[at] : unit, cells[at]);
    }
  }

  void set(NcuLaunch& launch, std::string_view name, std::string_view unit,
           const std::string& text) const {
    if (name == "Kernel Name" || name == "Demangled Name" ||
        (name == "Function Name" && launch.kernel.empty())) {
      launch.kernel = text;
    } else if (name == "Device Name" || name == "device__attribute_display_name") {
      launch.device_name = text;
    } else if (name == "Grid Size" || name == "Block Size") {
      // The metric of that name is one number, with thousands separators; the column came first.
      std::int64_t& size = name == "Grid Size" ? launch.blocks : launch.threads;
      if (std::ranges::count(text, ',') == 2 && (text.starts_with('(') || is_transposed_)) {
        size = product_of(text);
      } else if (size == 0) {
        size = whole(text);
      }
    } else if (name == "launch__grid_size" || name == "launch__block_size") {
      (name == "launch__grid_size" ? launch.blocks : launch.threads) = whole(text);
    } else if (name == "Device") {
      launch.device = whole(text);
    } else if (name == "# SMs" || name == "device__attribute_multiprocessor_count") {
      launch.multiprocessors = whole(text);
    } else if (StallMetrics::knows(name)) {
      launch.stall_metrics.set(
          name, parse_quantity(text, separator_ == ';').value_or(Quantity{-1}).value);
    } else {
      set_measured(launch, name, unit, text);
    }
  }

  void set_measured(Counters& launch, std::string_view name, std::string_view unit,
                    const std::string& text) const {
    const bool is_duration =
        name == "Duration" || name == "gpu__time_duration.sum" || name == "gpu__time_duration.avg";
    if (!is_duration && unit != "%") {
      return;
    }
    // Nanoseconds are whole, so a comma or a point in them parts thousands.
    const bool is_whole = is_duration && seconds_in(unit) == 1e-9;
    const std::optional<Quantity> number = is_whole ? Quantity{parse_count(text).value_or(-1)}
                                                    : parse_quantity(text, separator_ == ';');
    if (!number || number->value < 0 || number->value > (is_duration ? 1e15 : 1000)) {
      return;
    }
    if (is_duration) {
      const std::optional<double> scale = seconds_in(unit);
      if (!scale) {
        throw Error(
            fmt::format("its durations are in {:?}, which is no known unit of time; export it "
                        "again with its units",
                        unit));
      }
      launch.duration_s = number->value * *scale;
    } else if (is_dram_share(name)) {
      launch.memory_throughput =
          std::max(launch.memory_throughput.value_or(0), number->value / 100);
    }
    for (const Share& share : kShares) {
      if (name == share.label || name == share.metric) {
        launch.*share.field = number->value / 100;
      }
    }
  }

  static int whole(std::string_view text) {
    return static_cast<int>(std::clamp(parse_count(text).value_or(0), 0.0, 2e9));
  }

  char separator_;
  Cells header_;
  Cells units_;
  bool is_transposed_;
  std::size_t name_column_;
  std::size_t unit_column_;
  std::size_t value_column_;
  std::string last_id_;
};

// The header on this line, which may follow the program's last words.
std::optional<std::string_view> header_in(std::string_view line) {
  if (const std::size_t quoted = line.find(R"("ID",")"); quoted != std::string_view::npos) {
    line.remove_prefix(quoted);
  }
  const bool is_one = (line.starts_with("ID") || line.starts_with(R"("ID")")) &&
                      is_ncu_header(cells_of(line, separator_of(line)));
  return is_one ? std::optional(line) : std::nullopt;
}

}  // namespace

bool is_ncu_table(std::string_view head) {
  if (head.starts_with("==PROF==") || head.starts_with("==ERROR==") ||
      contains_any(head, {"\n==PROF==", "\n==ERROR=="})) {
    return true;
  }
  return contains_any(head, {"Kernel Name", "Function Name", "Demangled Name"}) &&
         std::ranges::any_of(split(head, "\r\n"),
                             [](const std::string& line) { return header_in(line).has_value(); });
}

std::string read_ncu_table(Input& input, const LoadOptions& /*options*/, Trace& trace) {
  LineReader lines(input);
  std::optional<NcuTable> table;
  std::string complaint;
  bool cut_short = false;
  std::vector<Counters> launches;
  const auto close_table = [&] {
    if (table) {
      table->append_to(launches);
    }
  };
  while (const std::optional<std::string_view> line = lines.next()) {
    if (line->starts_with("==")) {
      complaint =
          complaint.empty() && line->starts_with("==ERROR==") ? line->substr(0, 300) : complaint;
    } else if (const std::optional<std::string_view> header = header_in(*line)) {
      // Another run's output may be appended.
      close_table();
      table.emplace(*header);
    } else if (table) {
      // A value that was cut would be read as a smaller one.
      cut_short = lines.is_unfinished() && std::ranges::count(*line, '"') % 2 == 1;
      cut_short = cut_short || (!table->add(*line) && lines.is_unfinished());
    }
  }
  if (!table) {
    throw Error(complaint.empty()
                    ? "it is Nsight Compute's output, but has no table; run ncu with --csv"
                    : fmt::format("Nsight Compute failed with {:?}; mend that and record again",
                                  complaint));
  }
  close_table();
  if (launches.empty()) {
    throw Error("its table has no kernels; check ncu's filters and record again");
  }
  std::set<int> devices;
  std::ranges::transform(launches, std::inserter(devices, devices.end()), &Counters::device);
  require_few_gpus(std::ssize(devices));
  if (cut_short || input.cut_short()) {
    trace.warnings.push_back(
        fmt::format("{:?} is cut short: its last kernel may lack counters", input.file().string()));
  }
  trace.counters.insert(trace.counters.end(), launches.begin(), launches.end());
  return "Nsight Compute counters";
}

}  // namespace gpuscope::trace
