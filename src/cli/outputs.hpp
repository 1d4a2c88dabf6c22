#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>

#include "cli/console.hpp"
#include "report/pages.hpp"
#include "store/saved_run.hpp"

// What the commands share in showing a result.
namespace gpuscope::cli {

struct OutputFlags {
  bool json = false;
  bool check = false;
  bool csv_summary = false;
  bool no_open = false;
  bool tables_to_errors = false;

  void declare(CLI::App& command);
  // --json and --no-open alone.
  void declare_display(CLI::App& command);
};

// The table, and under --json the report.
void print_run(const bench::BenchResult& result, const std::string& json, const OutputFlags& flags,
               Console& console);

// The same, and then its warnings.
void print_diagnosis(const diagnose::Diagnosis& diagnosis, const std::string& json,
                     const OutputFlags& flags, Console& console);

void print_comparison(const compare::RunComparison& comparison, const std::string& json,
                      const OutputFlags& flags, Console& console);

void print_fleet(const fleet::Fleet& fleet, const std::string& json, const OutputFlags& flags,
                 Console& console);

// Says where a file is.
void announce(std::string_view what, const std::filesystem::path& file, const OutputFlags& flags,
              Console& console);

// Writes `page` with the Markdown beside it, says where it is, and opens it.
void write_pages(const report::Pages& pages, const std::filesystem::path& page,
                 const OutputFlags& flags, Console& console);

// The same, with the plots that the Markdown shows.
void write_write_up(const compare::RunComparison& comparison, const std::filesystem::path& page,
                    const OutputFlags& flags, Console& console);

// A run's pages, and its row in the summary.
void write_outputs(const store::SavedRun& run, const std::filesystem::path& page,
                   const OutputFlags& flags, Console& console);

bool fails_check(const bench::BenchResult& result, const OutputFlags& flags);

}  // namespace gpuscope::cli
