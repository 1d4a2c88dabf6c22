#pragma once

#include <CLI/CLI.hpp>

#include <filesystem>
#include <functional>

#include "analysis/compare/runs.hpp"
#include "analysis/diagnosis.hpp"
#include "bench/fleet/fleet.hpp"
#include "bench/store/saved_run.hpp"
#include "cli/console.hpp"
#include "render/document.hpp"
#include "tune/tuning.hpp"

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
void print_diagnosis(const analysis::Diagnosis& diagnosis, const std::string& json,
                     const OutputFlags& flags, Console& console);

void print_comparison(const compare::RunComparison& comparison, const std::string& json,
                      const OutputFlags& flags, Console& console);

void print_tuning(const tune::Tuning& tuning, const std::string& json, const OutputFlags& flags,
                  Console& console);

void print_fleet(const fleet::Fleet& fleet, const std::string& json, const OutputFlags& flags,
                 Console& console);

// Says where a file is.
void announce(std::string_view what, const std::filesystem::path& file, const OutputFlags& flags,
              Console& console);

// Writes `page` with the Markdown beside it, says where it is, and opens it.
void write_pages(const render::Document& document, const std::filesystem::path& page,
                 const OutputFlags& flags, Console& console);

// Saves `json` as the folder's report.json, with its pages. `print` comes between the two, so that
// a disk that is full for the pages does not cost the result.
void save_report(const std::filesystem::path& folder, const std::string& json,
                 const render::Document& document, const std::function<void()>& print,
                 const OutputFlags& flags, Console& console);

// A run's pages, and its row in the summary.
void write_outputs(const store::SavedRun& run, const std::filesystem::path& page,
                   const OutputFlags& flags, Console& console);

// The exit status under --check. Throws UsageError if there is nothing to judge.
int check_status(const bench::BenchResult& result);
int check_status(const fleet::Fleet& fleet);

}  // namespace gpuscope::cli
