#include "analysis/source/pointed_lines.hpp"

#include <algorithm>

#include "analysis/lines/user_code.hpp"

namespace gpuscope::analysis::source {
namespace {

// Below these a line's bar could not be seen, and showing it would give source away for nothing.
constexpr double kLeastTimeShare = 0.005;
constexpr double kLeastMemoryShare = 0.01;
constexpr double kLeastPhaseShare = 0.05;

using Places = std::vector<std::optional<Where>>;

void add_time(const Diagnosis& diagnosis, Places& places) {
  if (const std::optional<PerStep>& step = diagnosis.per_step) {
    for (const StepLine& line : step->lines) {
      if (line.gpu_ms + line.idle_ms >= kLeastTimeShare * step->ms) {
        places.push_back(line.where);
      }
    }
  }
  for (const LineUse& line : diagnosis.lines.value_or(std::vector<LineUse>{})) {
    if (line.time.share >= kLeastTimeShare) {
      places.emplace_back(line.time.where);
    }
  }
}

void add_memory(const Memory& memory, Places& places) {
  double held_bytes = 0;
  for (const MemoryHolder& holder : memory.at_peak) {
    held_bytes += static_cast<double>(holder.bytes);
  }
  const double peak_bytes =
      std::max(held_bytes, static_cast<double>(memory.peak_bytes.value_or(0)));
  for (const MemoryHolder& holder : memory.at_peak) {
    if (static_cast<double>(holder.bytes) >= kLeastMemoryShare * peak_bytes) {
      places.push_back(holder.where);
    }
  }
}

}  // namespace

std::vector<Where> pointed_lines(const Diagnosis& diagnosis) {
  Places places;
  std::ranges::transform(diagnosis.findings, std::back_inserter(places), &Finding::where);
  if (diagnosis.program && diagnosis.program->error) {
    places.push_back(diagnosis.program->error->where);
  }
  add_time(diagnosis, places);
  if (diagnosis.memory) {
    add_memory(*diagnosis.memory, places);
  }
  for (const Phase& phase : diagnosis.phases.value_or(std::vector<Phase>{})) {
    if (phase.share >= kLeastPhaseShare) {
      places.push_back(phase.where);
    }
  }
  std::vector<Where> lines;
  for (const std::optional<Where>& where : places) {
    if (where && where->line > 0 && is_user_file(where->file, /*has_folders=*/true) &&
        std::ranges::count(lines, *where) == 0) {
      lines.push_back(*where);
    }
  }
  return lines;
}

}  // namespace gpuscope::analysis::source
