#include "analysis/diagnose.hpp"

#include <fmt/format.h>

#include <future>
#include <iterator>
#include <utility>

#include "analysis/completeness.hpp"
#include "analysis/exploration/explorer.hpp"
#include "analysis/figures.hpp"
#include "analysis/logs/logs.hpp"
#include "analysis/memory/memory_analysis.hpp"
#include "analysis/other_processes.hpp"
#include "analysis/rules/apply.hpp"
#include "analysis/scope.hpp"
#include "analysis/series.hpp"
#include "analysis/summary.hpp"
#include "analysis/time_samples.hpp"
#include "analysis/trace/memory.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

// Without this, an idle GPU and no finding would read as an all-clear.
std::optional<Limitation> unexplained_idle_time(const Summary& summary) {
  constexpr double kMostIdleShare = 0.25;
  if (summary.idle_share <= kMostIdleShare) {
    return std::nullopt;
  }
  return Limitation{
      fmt::format("The GPU was idle for {} of the time, but for no reason that a rule can name",
                  format_percent(summary.idle_share.value_or(0))),
      "See where the time went below, or open --export-trace's file in Perfetto"};
}

struct StepTables {
  std::optional<PerStep> per_step;
  std::vector<Block> typical_step;
};

// What no rule reads, and so can be worked out beside them.
StepTables explore(const DeviceAnalysis& subject, exploration::Explorer& explorer) {
  const std::vector<TimeSample> samples = time_samples(subject);
  explorer.add_device(subject, /*is_subject=*/true);
  explorer.add_samples(subject, samples);
  return {per_step_table(subject, samples), typical_step(subject)};
}

}  // namespace

Outcome diagnose(const trace::Trace& trace, const Bounds& bounds, const SavedCards& saved) try {
  exploration::Explorer explorer(trace);
  Figures figures = figures_of(trace, bounds, saved,
                               [&](const DeviceAnalysis& one) { explorer.add_device(one); });
  const trace::Timeline* const timeline =
      trace.timelines.empty() ? nullptr : &trace.timelines[figures.timeline];
  std::future<StepTables> explored;
  if (figures.device && timeline != nullptr) {
    explored = std::async([&] { return explore(*figures.device, explorer); });
  }
  LogAnalysis logs = join_logs(trace.logs, bounds, timeline, std::move(figures.diagnosis));
  Diagnosis diagnosis = std::move(logs.diagnosis);
  diagnosis.summary.free_memory_bytes = free_memory_bytes(diagnosis.summary);
  const double late_share =
      figures.device
          ? figures.device->share_of(figures.device->attribution.total_ns[Cause::unexplained])
          : 0;
  const auto* const log = logs.subject ? &*logs.subject : nullptr;
  const CardSharing sharing = find_card_sharing(diagnosis, timeline, log, late_share);
  if (!sharing.owns_logged_memory) {
    diagnosis.summary.peak_memory_bytes = sharing.own_bytes;
  }

  diagnosis.program = program_of(trace);
  const MemoryAnalysis memory = analyze_memory(trace, diagnosis, figures.device.get(),
                                               sharing.owns_logged_memory ? log : nullptr);
  diagnosis.memory = memory.memory;

  const Evidence evidence{.run = figures.shows_the_gpu ? figures.run.get() : nullptr,
                          .device = figures.device.get(),
                          .all_phases = figures.device.get(),
                          .kernels_ran_alone = figures.launches != nullptr,
                          .rare_stalls = figures.rare_stalls ? &*figures.rare_stalls : nullptr,
                          .straggler = diagnosis.straggler,
                          .most_straggler_speedup = figures.most_straggler_speedup,
                          .summary = diagnosis.summary,
                          .log = log,
                          .logs_alone = logs.all,
                          .other_processes = sharing.others ? &*sharing.others : nullptr,
                          .trace = &trace,
                          .memory = &memory};
  Findings found = find_causes(evidence);
  diagnosis.findings = std::move(found.findings);
  diagnosis.combined_speedup = found.combined_speedup;
  if (figures.device) {
    diagnosis.time = time_by_cause(evidence);
    if (!diagnosis.limitation && !found.explains_the_timeline) {
      diagnosis.limitation = unexplained_idle_time(diagnosis.summary);
    }
  }

  if (figures.device && figures.shows_the_gpu && !figures.launches) {
    Scope scope = scope_of(evidence);
    diagnosis.examined = std::move(scope.examined);
    diagnosis.unseen = std::move(scope.unseen);
    if (!diagnosis.limitation && diagnosis.findings.empty()) {
      diagnosis.limitation = std::move(scope.limitation);
    }
  }

  diagnosis.sources = trace.sources;
  std::vector<std::string> warnings = trace.warnings;
  for (const auto* more : {&saved.warnings, &memory.warnings, &std::as_const(found.warnings),
                           &std::as_const(diagnosis.warnings)}) {
    warnings.insert(warnings.end(), more->begin(), more->end());
  }
  diagnosis.warnings = std::move(warnings);
  add_completeness(trace, diagnosis);

  if (explored.valid()) {
    StepTables tables = explored.get();
    diagnosis.per_step = std::move(tables.per_step);
    diagnosis.typical_step = std::move(tables.typical_step);
  }
  Outcome outcome{with_other_processes(std::move(diagnosis), sharing.others, late_share),
                  figures.timeline};
  if (figures.device && timeline != nullptr) {
    outcome.steps = std::move(figures.device->steady.steps);
    outcome.slices = std::move(figures.device->attribution.slices);
  }
  explorer.add_memory(memory.layers);
  outcome.exploration = std::move(explorer).finish();
  return outcome;
} catch (const std::bad_alloc&) {
  throw UsageError(fmt::format("cannot analyze the capture: {}", trace::kDoesNotFit));
}

}  // namespace gpuscope::analysis
