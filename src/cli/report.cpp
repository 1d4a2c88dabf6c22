#include <memory>

#include "analysis/source/excerpts.hpp"
#include "base/output/results_folder.hpp"
#include "base/output/saved_kind.hpp"
#include "bench/fleet/freshness.hpp"
#include "bench/fleet/summary.hpp"
#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "render/documents/diagnosis.hpp"
#include "render/documents/diagnosis_page.hpp"
#include "render/documents/fleet.hpp"
#include "render/documents/run_comparison.hpp"
#include "render/documents/tuning.hpp"
#include "render/json/bench.hpp"
#include "render/json/diagnosis.hpp"
#include "render/json/fleet.hpp"
#include "render/json/run_comparison.hpp"
#include "render/json/tuning.hpp"

namespace gpuscope::cli {
namespace {

struct ReportArguments {
  std::vector<std::string> paths;
  std::string file;  // The first of them.
  std::optional<std::string> out;
  bool no_source = false;
  OutputFlags flags;
};

namespace fs = std::filesystem;

// Under its own name, an old run's page does not replace that of the latest.
fs::path page_for(const ReportArguments& arguments) {
  fs::path page = fs::path(arguments.file).has_parent_path() ? fs::path(arguments.file)
                                                             : "." / fs::path(arguments.file);
  if (std::error_code ignored; arguments.out || fs::is_directory(page, ignored)) {
    page = fs::path(arguments.out.value_or(arguments.file)) / "report.json";
  }
  page = page.extension() == ".json" ? page.replace_extension(".html") : page.concat(".html");
  output::require_writable(page.parent_path());
  output::require_replaceable_pages({page, fs::path(page).replace_extension(".md")});
  return page;
}

void refuse_bench_flags(const OutputFlags& flags, const std::string& kind) {
  if (flags.check || flags.csv_summary) {
    throw UsageError("--check and --csv-summary are for a benchmark's report, and this is " + kind +
                     "; leave them out");
  }
}

render::Document document_for(const auto& result, const ReportArguments& /*arguments*/) {
  return render::document_of(result, render::Extent::full());
}

// Its views and its source are in the page beside it, and nowhere else.
render::Document document_for(const analysis::Diagnosis& diagnosis,
                              const ReportArguments& arguments) {
  std::optional<render::PageData> data = render::data_of_page(
      output::report_file(arguments.file).replace_extension(".html"), diagnosis);
  if (!data) {
    return render::document_of(diagnosis, render::Extent::full());
  }
  if (arguments.no_source) {
    data->source = analysis::withheld_source();
  }
  return render::page_of(diagnosis, *data);
}

// `print` is the result's function of outputs.hpp.
int show(const auto& result, const std::string& kind, const auto& print,
         const ReportArguments& arguments) {
  refuse_bench_flags(arguments.flags, kind);
  const fs::path page = page_for(arguments);
  Console console;
  print(result, render::to_json(result), arguments.flags, console);
  write_pages(document_for(result, arguments), page, arguments.flags, console);
  return kExitDone;
}

int show(const fleet::Fleet& fleet, const ReportArguments& arguments) {
  const OutputFlags& flags = arguments.flags;
  if (const std::optional<std::string> reason =
          flags.check ? fleet::why_stale(fleet, output::report_file(arguments.file))
                      : std::nullopt) {
    throw UsageError("--check has nothing to judge by: " + *reason);
  }
  const fs::path page = page_for(arguments);
  Console console;
  print_fleet(fleet, flags.json ? render::to_json(fleet) : "", flags, console);
  write_pages(render::document_of(fleet, render::Extent::full()), page, flags, console);
  return flags.check ? check_status(fleet) : kExitDone;
}

void refuse_superseded(const std::string& path) {
  if (const std::optional<std::string> reason = output::why_superseded(path)) {
    throw UsageError("--check has nothing to judge by: " + *reason);
  }
}

bool holds_open_fleet(const std::string& folder) {
  try {
    return output::kind_of(folder) == output::SavedKind::fleet &&
           !render::load_fleet(folder).is_final.value_or(false);
  } catch (const UsageError&) {
    return true;
  }
}

// A folder of reports is gathered anew each time, since cards may have been added or run again.
bool asks_for_a_fleet(const ReportArguments& arguments) {
  std::error_code ignored;
  const bool has_own = fs::exists(fs::path(arguments.file) / "report.json", ignored);
  return arguments.paths.size() > 1 || (fs::is_directory(arguments.file, ignored) &&
                                        (!has_own || holds_open_fleet(arguments.file)) &&
                                        !fleet::reports_below(arguments.file).empty());
}

int gather_fleet(const ReportArguments& arguments) {
  const fleet::Fleet fleet = fleet::summarize(fleet::gather(arguments.paths));
  const fs::path folder = arguments.out || arguments.paths.size() == 1
                              ? fs::path(arguments.out.value_or(arguments.file))
                              : output::new_results_folder("gpuscope-results");
  const OutputFlags& flags = arguments.flags;
  if (flags.check) {
    for (const fleet::Member& member : fleet.members) {
      refuse_superseded(member.source);
    }
  }
  const std::string json = render::to_json(fleet);
  Console console;
  save_report(
      folder, json, render::document_of(fleet, render::Extent::full()),
      [&] { print_fleet(fleet, json, flags, console); }, flags, console);
  return flags.check ? check_status(fleet) : kExitDone;
}

int run(const ReportArguments& arguments) {
  if (arguments.flags.check) {
    std::ranges::for_each(arguments.paths, refuse_superseded);
  }
  const bool gathers = asks_for_a_fleet(arguments);
  if (gathers || output::kind_of(arguments.file) == output::SavedKind::fleet) {
    if (arguments.flags.csv_summary) {
      throw UsageError("--csv-summary is for one card's report, and this is a fleet; leave it out");
    }
    return gathers ? gather_fleet(arguments) : show(render::load_fleet(arguments.file), arguments);
  }
  if (output::kind_of(arguments.file) == output::SavedKind::run_comparison) {
    return show(render::load_run_comparison(arguments.file), "a comparison", print_comparison,
                arguments);
  }
  if (output::kind_of(arguments.file) == output::SavedKind::tuning) {
    return show(render::load_tuning(arguments.file), "a report of `tune`", print_tuning, arguments);
  }
  if (const std::optional<analysis::Diagnosis> diagnosis = render::load_diagnosis(arguments.file)) {
    return show(*diagnosis, "a diagnosis", print_diagnosis, arguments);
  }
  const store::SavedRun saved = store::load_run(arguments.file);
  const fs::path page = page_for(arguments);
  Console console;
  for (const std::string& warning : saved.result.warnings) {
    console.warn(warning);
  }
  print_run(saved.result, arguments.flags.json ? render::to_json(saved) : "", arguments.flags,
            console);
  write_outputs(saved, page, arguments.flags, console);
  return arguments.flags.check ? check_status(saved.result) : kExitDone;
}

}  // namespace

Run declare_report(CLI::App& command) {
  const auto arguments = std::make_shared<ReportArguments>();
  command
      .add_option("FILE", arguments->paths,
                  "A saved report, or its folder; or many benchmarks', to find the slow card")
      ->required()
      ->type_name("");
  command
      .add_option("--out", arguments->out,
                  "Where the pages go (default: beside FILE, under its name)")
      ->type_name("DIR");
  command.add_flag("--no-source", arguments->no_source, "Leave a program's source out of its page");
  arguments->flags.declare(command);
  command.footer(
      "Examples:\n"
      "  gpuscope report gpuscope-results\n"
      "  gpuscope report results/node* --out fleet --check\n"
      "  gpuscope report old/report_20250301_120000.json --out pages --no-open");
  return [arguments] {
    arguments->file = arguments->paths.front();
    return run(*arguments);
  };
}

}  // namespace gpuscope::cli
