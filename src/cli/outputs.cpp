#include "cli/outputs.hpp"

#include <fmt/format.h>

#include "os/desktop.hpp"
#include "report/fleet_words.hpp"
#include "report/summary.hpp"
#include "report/table.hpp"
#include "store/store.hpp"
#include "support/text.hpp"

namespace gpuscope::cli {
namespace {

void print_table(const auto& result, const std::string& json, const OutputFlags& flags,
                 Console& console) {
  if (flags.json || flags.tables_to_errors) {
    console.print(report::to_table(result, console.terminal()));
  } else {
    print_results(report::to_table(result, os::terminal_of(stdout)));
  }
  if (flags.json) {
    print_results(json);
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

void print_diagnosis(const diagnose::Diagnosis& diagnosis, const std::string& json,
                     const OutputFlags& flags, Console& console) {
  print_table(diagnosis, json, flags, console);
  for (const std::string& warning : diagnosis.warnings) {
    console.warn(warning);
  }
}

void print_comparison(const compare::RunComparison& comparison, const std::string& json,
                      const OutputFlags& flags, Console& console) {
  print_table(comparison, json, flags, console);
  for (const std::string& warning : comparison.warnings) {
    console.warn(warning);
  }
}

void print_fleet(const fleet::Fleet& fleet, const std::string& json, const OutputFlags& flags,
                 Console& console) {
  print_table(fleet, json, flags, console);
  for (const std::string& warning : report::warnings_of(fleet)) {
    console.warn(warning);
  }
}

void announce(std::string_view what, const std::filesystem::path& file, const OutputFlags& flags,
              Console& console) {
  const std::string line = fmt::format("{}: {}\n", what, printable(file.string()));
  flags.json || flags.tables_to_errors ? console.print(line) : print_results(line);
}

void write_pages(const report::Pages& pages, const std::filesystem::path& page,
                 const OutputFlags& flags, Console& console) {
  store::save_file(std::filesystem::path(page).replace_extension(".md"), pages.markdown);
  store::save_file(page, pages.html);
  announce("Page", page, flags, console);
  if (!flags.no_open) {
    os::open_page(page);
  }
}

void write_write_up(const compare::RunComparison& comparison, const std::filesystem::path& page,
                    const OutputFlags& flags, Console& console) {
  const report::WriteUp write_up = report::to_write_up(comparison, page.stem().string());
  for (const report::Picture& picture : write_up.pictures) {
    store::save_file(page.parent_path() / picture.name, picture.svg);
  }
  write_pages(write_up.pages, page, flags, console);
}

void write_outputs(const store::SavedRun& run, const std::filesystem::path& page,
                   const OutputFlags& flags, Console& console) {
  announce("Report", run.file, flags, console);
  // The row first: the pages can be made again at any time.
  if (flags.csv_summary) {
    announce("Summary", report::append_summary(page.parent_path(), run.result), flags, console);
  }
  const store::History history = store::load_history(run);
  for (const std::string& warning : history.warnings) {
    console.warn(warning);
  }
  write_pages(report::to_pages(run.result, history.runs), page, flags, console);
}

bool fails_check(const bench::BenchResult& result, const OutputFlags& flags) {
  return flags.check && result.health.verdict == bench::Verdict::degraded;
}

}  // namespace gpuscope::cli
