#include "cli/outputs.hpp"

#include <fmt/format.h>

#include "base/os/desktop.hpp"
#include "base/os/locks.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "bench/evidence.hpp"
#include "cli/commands.hpp"
#include "render/csv/summary.hpp"
#include "render/documents/bench.hpp"
#include "render/documents/diagnosis.hpp"
#include "render/documents/fleet.hpp"
#include "render/documents/run_comparison.hpp"
#include "render/documents/tuning.hpp"
#include "render/pages.hpp"
#include "render/terminal/terminal.hpp"

namespace gpuscope::cli {
namespace {

void print_table(const auto& result, const std::string& json, const OutputFlags& flags,
                 Console& console) {
  const auto text_for = [&](const os::Terminal& terminal) {
    return render::to_terminal(render::document_of(result, render::Extent::brief(terminal.columns)),
                               terminal);
  };
  if (flags.json || flags.tables_to_errors) {
    console.print(text_for(console.terminal()));
  } else {
    print_results(text_for(os::terminal_of(stdout)));
  }
  if (flags.json) {
    print_results(json);
  }
}

void print_with_warnings(const auto& result, const std::string& json, const OutputFlags& flags,
                         Console& console) {
  print_table(result, json, flags, console);
  for (const std::string& warning : result.warnings) {
    console.warn(warning);
  }
}

void save_and_open(const std::vector<output::Page>& pages, const OutputFlags& flags,
                   Console& console) {
  if (const std::optional<std::string> warning = output::save_pages(pages)) {
    console.warn(*warning);
  }
  announce("Page", pages.front().file, flags, console);
  if (!flags.no_open) {
    os::open_page(pages.front().file);
  }
}

}  // namespace

void OutputFlags::declare(CLI::App& command) {
  command.add_flag("--check", check, "Exit with 1 if a card is degraded, or slower than its fleet");
  command.add_flag("--csv-summary", csv_summary, "Add a row to summary.csv");
  declare_display(command);
}

void OutputFlags::declare_display(CLI::App& command) {
  command.add_flag("--no-open", no_open, "Do not open the page");
  command.add_flag("--json", json, "Print the report, alone, on standard output");
}

void print_run(const bench::BenchResult& result, const std::string& json, const OutputFlags& flags,
               Console& console) {
  print_table(result, json, flags, console);
}

void print_diagnosis(const analysis::Diagnosis& diagnosis, const std::string& json,
                     const OutputFlags& flags, Console& console) {
  print_with_warnings(diagnosis, json, flags, console);
}

void print_comparison(const compare::RunComparison& comparison, const std::string& json,
                      const OutputFlags& flags, Console& console) {
  print_with_warnings(comparison, json, flags, console);
}

void print_tuning(const tune::Tuning& tuning, const std::string& json, const OutputFlags& flags,
                  Console& console) {
  print_with_warnings(tuning, json, flags, console);
}

void print_fleet(const fleet::Fleet& fleet, const std::string& json, const OutputFlags& flags,
                 Console& console) {
  print_table(fleet, json, flags, console);
  for (const std::string& warning : render::warnings_of(fleet)) {
    console.warn(warning);
  }
}

void announce(std::string_view what, const std::filesystem::path& file, const OutputFlags& flags,
              Console& console) {
  const std::string line = fmt::format("{}: {}\n", what, printable(file.string()));
  flags.json || flags.tables_to_errors ? console.print(line) : print_results(line);
}

void write_pages(const render::Document& document, const std::filesystem::path& page,
                 const OutputFlags& flags, Console& console) {
  save_and_open(render::to_pages(document, page), flags, console);
}

void save_report(const std::filesystem::path& folder, const std::string& json,
                 const render::Document& document, const std::function<void()>& print,
                 const OutputFlags& flags, Console& console) {
  output::require_writable(folder);
  // Two commands that end together must not leave one's report with the other's pages.
  const os::Descriptor lock = os::lock_folder(folder);
  const std::vector<output::Page> pages = render::to_pages(document, folder / "report.html");
  std::vector<std::filesystem::path> files;
  std::ranges::transform(pages, std::back_inserter(files), &output::Page::file);
  output::require_replaceable_pages(files);
  output::replace_report(folder, json);
  print();
  announce("Report", folder / "report.json", flags, console);
  save_and_open(pages, flags, console);
}

void write_outputs(const store::SavedRun& run, const std::filesystem::path& page,
                   const OutputFlags& flags, Console& console) {
  announce("Report", run.file, flags, console);
  // The row first: the pages can be made again at any time.
  if (flags.csv_summary) {
    announce("Summary", render::append_summary(page.parent_path(), run.result), flags, console);
  }
  const store::History history = store::load_history(run);
  for (const std::string& warning : history.warnings) {
    console.warn(warning);
  }
  write_pages(render::document_of(run.result, render::Extent::full(), history.runs), page, flags,
              console);
}

int check_status(const bench::BenchResult& result) {
  if (result.health.verdict == bench::Verdict::degraded) {
    return kExitCheckFailed;
  }
  if (!bench::has_finished(result)) {
    Console().error("--check failed, because the run did not finish; run it again");
    return kExitCheckFailed;
  }
  if (const std::optional<std::string> gap = bench::missing_evidence(result)) {
    throw UsageError("--check has nothing to judge by: " + *gap);
  }
  return kExitDone;
}

int check_status(const fleet::Fleet& fleet) {
  if (!fleet::passes_check(fleet)) {
    return kExitCheckFailed;
  }
  if (const std::optional<std::string> gap = fleet::missing_evidence(fleet)) {
    throw UsageError("--check has nothing to judge by: " + *gap);
  }
  return kExitDone;
}

}  // namespace gpuscope::cli
