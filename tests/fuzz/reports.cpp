// Saved reports, each followed by what `gpuscope report` and `gpuscope compare` do with it.

#include "base/output/saved_kind.hpp"
#include "bench/fleet/skim.hpp"
#include "bench/fleet/summary.hpp"
#include "fuzz/targets.hpp"
#include "render/csv/summary.hpp"
#include "render/documents/bench.hpp"
#include "render/documents/bench_comparison.hpp"
#include "render/documents/diagnosis.hpp"
#include "render/documents/fleet.hpp"
#include "render/documents/run_comparison.hpp"
#include "render/documents/tuning.hpp"
#include "render/json/bench.hpp"
#include "render/json/diagnosis.hpp"
#include "render/json/fleet.hpp"
#include "render/json/run_comparison.hpp"
#include "render/json/tuning.hpp"
#include "render/pages.hpp"
#include "render/terminal/terminal.hpp"

namespace gpuscope::fuzz {
namespace {

template <class Load>
auto unless_refused(const Load& load, const std::filesystem::path& file) {
  try {
    return std::optional{load(file)};
  } catch (const UsageError&) {
    return decltype(std::optional{load(file)}){};
  }
}

void show_fleet(const fleet::Fleet& fleet, bool with_pages) {
  render::to_terminal(render::document_of(fleet, render::Extent::brief(100)), {});
  render::warnings_of(fleet);
  render::to_json(fleet);
  if (with_pages) {
    render::to_pages(render::document_of(fleet, render::Extent::full()), "report.html");
  }
}

void show_result(const auto& result, bool with_pages) {
  render::to_terminal(render::document_of(result, render::Extent::brief(100)), {});
  render::to_json(result);
  if (with_pages) {
    render::to_pages(render::document_of(result, render::Extent::full()), "report.html");
  }
}

// A sound run of the same cases, for a report to stand beside.
bench::BenchResult with_plain_figures(bench::BenchResult result) {
  for (bench::Case& one : result.cases) {
    if (one.value) {
      one.value = one.ci_low = one.ci_high = 100;
    }
  }
  return result;
}

}  // namespace

void show(const analysis::Diagnosis& diagnosis, bool with_pages) {
  render::to_terminal(render::document_of(diagnosis, render::Extent::brief(100)), {});
  if (with_pages) {
    render::to_pages(render::document_of(diagnosis, render::Extent::full()), "report.html");
    render::load_diagnosis(as_file(render::to_json(diagnosis), "diagnosis.json"));
  }
}

void bench_report(std::string_view bytes) {
  const std::filesystem::path file = as_file(bytes);
  const std::optional<bench::BenchResult> skimmed = fleet::skim(file);
  const std::optional<store::SavedRun> run = unless_refused(store::load_run, file);
  if (!run && !skimmed) {
    return;
  }
  const bench::BenchResult& result = skimmed ? *skimmed : run->result;
  fleet::Gathered gathered{{fleet::fleet_device_of(result, "odd")}};
  for (const char* const name : {"a", "b", "c"}) {
    gathered.devices.push_back(fleet::fleet_device_of(with_plain_figures(result), name));
    gathered.devices.back().uuid = gathered.devices.back().host = name;
  }
  show_fleet(fleet::summarize(std::move(gathered)), gets_pages(bytes));
  if (!run) {
    return;
  }
  render::to_terminal(render::document_of(run->result, render::Extent::brief(100)), {});
  const bench::BenchResult other = with_plain_figures(run->result);
  const compare::Comparison comparison =
      compare::compare_runs(run->result, other, {.max_regression = 0.05});
  render::to_terminal(render::document_of(comparison), {});
  if (gets_pages(bytes)) {
    render::to_json(comparison);
    render::to_json(*run);
    render::to_pages(render::document_of(run->result, render::Extent::full(), {other, run->result}),
                     "report.html");
    render::append_summary(as_file("", "summary.csv").parent_path(), run->result);
  }
}

void saved_report(std::string_view bytes) {
  const std::filesystem::path file = as_file(bytes);
  const bool with_pages = gets_pages(bytes);
  const output::SavedKind kind = output::kind_of(file);
  if (kind == output::SavedKind::fleet) {
    if (const auto fleet = unless_refused(render::load_fleet, file)) {
      show_fleet(*fleet, with_pages);
    }
  } else if (kind == output::SavedKind::run_comparison) {
    if (const auto saved = unless_refused(render::load_run_comparison, file)) {
      show_result(*saved, with_pages);
      show_result(compare::compare_runs(saved->before, saved->after,
                                        {.min_speedup = 1, .max_memory_growth = 0}),
                  with_pages);
    }
  } else if (kind == output::SavedKind::tuning) {
    if (const auto tuning = unless_refused(render::load_tuning, file)) {
      show_result(*tuning, with_pages);
    }
  } else if (const auto diagnosis = unless_refused(render::load_diagnosis, file)) {
    show(*diagnosis, with_pages);
    show_result(compare::compare_runs({"a", *diagnosis}, {"b", *diagnosis}, {}), false);
  }
}

}  // namespace gpuscope::fuzz
