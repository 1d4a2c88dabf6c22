#include "cli/load_captures.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/hangs/before_hang.hpp"
#include "analysis/importers/load.hpp"
#include "analysis/importers/smi/columns.hpp"
#include "analysis/phases/recorder_cost.hpp"
#include "base/errors.hpp"
#include "base/on_exit.hpp"
#include "base/os/clock.hpp"
#include "base/os/pages.hpp"
#include "base/text.hpp"

namespace gpuscope::cli {
namespace {

std::vector<std::string> columns_of(const std::string& text) {
  std::vector<std::string> columns = split(text, ",");
  for (std::string& column : columns) {
    column = std::string(trimmed(column));
  }
  if (!columns.empty() && std::ranges::none_of(columns, trace::is_smi_reading)) {
    throw UsageError(
        "--columns must name a reading, such as utilization.gpu; give the list that --query-gpu "
        "had");
  }
  return columns;
}

// Only a read that has gone on for a while is worth a line.
trace::Progress progress_on(Console& console) {
  return
      [&console, next_s = os::monotonic_s() + 0.5](const std::string& file, double share) mutable {
        if (os::monotonic_s() >= next_s) {
          next_s = os::monotonic_s() + 0.1;
          console.show_progress(
              fmt::format("Reading {}: {:.0f}%", printable(file), 100 * std::min(1.0, share)));
        }
      };
}

}  // namespace

trace::Trace load_captures(const std::vector<std::filesystem::path>& files,
                           const std::string& columns, Console& console) {
  os::grow_heap_in_large_steps();
  const OnExit clear_line([&] { console.clear_progress(); });
  return analysis::without_recorder_cost(
      analysis::before_hang(trace::load(files, {columns_of(columns), progress_on(console)})));
}

analysis::Outcome diagnose_captures(const trace::Trace& trace, const analysis::Bounds& bounds) {
  return analysis::diagnose(trace, bounds, analysis::read_saved_cards(trace));
}

}  // namespace gpuscope::cli
