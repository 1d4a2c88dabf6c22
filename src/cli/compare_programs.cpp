#include "cli/compare_programs.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/diagnosing.hpp"
#include "diagnose/diagnose.hpp"
#include "report/diagnosis_file.hpp"
#include "report/run_comparison_file.hpp"
#include "store/saved_kind.hpp"
#include "store/store.hpp"

namespace gpuscope::cli {
namespace {

namespace fs = std::filesystem;

// A saved diagnosis comes before the captures beside it: it keeps what --from and --to chose.
compare::Side read_side(const std::string& path, const std::string& columns, Console& console) {
  if (store::kind_of(path) == store::SavedKind::diagnosis) {
    if (std::optional<diagnose::Diagnosis> saved = report::load_diagnosis(path)) {
      return {path, std::move(*saved)};
    }
  }
  trace::Trace trace = load_captures({path}, columns, console);
  return {path, diagnose::diagnose(trace, {}).diagnosis};
}

// In a folder of captures, the comparison's report.json would be read in their place next time.
void refuse_writing_over(const std::string& input, const fs::path& folder) {
  for (const fs::path& output :
       {folder, folder / "report.json", folder / "report.md", folder / "report.html"}) {
    if (std::error_code ignored; fs::equivalent(input, output, ignored)) {
      throw UsageError(fmt::format(
          "the write-up would take the place of {:?}; give --out a folder of its own", input));
    }
  }
}

}  // namespace

compare::RunComparison read_and_compare(const ComparedPaths& paths, const std::string& columns,
                                        const compare::RunOptions& options, Console& console) {
  if (paths.out) {
    refuse_writing_over(paths.before, *paths.out);
    refuse_writing_over(paths.after, *paths.out);
  }
  // One trace is in memory at a time.
  compare::Side before = read_side(paths.before, columns, console);
  return compare::compare_runs(std::move(before), read_side(paths.after, columns, console),
                               options);
}

int show_comparison(const compare::RunComparison& comparison, const std::optional<std::string>& out,
                    const OutputFlags& flags, Console& console) {
  const std::string json = report::to_json(comparison);
  if (out) {
    store::require_writable(*out);
    store::replace_report(*out, json);
  }
  print_comparison(comparison, json, flags, console);
  if (out) {
    announce("Report", fs::path(*out) / "report.json", flags, console);
    write_write_up(comparison, fs::path(*out) / "report.html", flags, console);
  }
  if (std::ranges::any_of(comparison.gates, [](const compare::RunGate& gate) {
        return gate.value && !gate.passed;
      })) {
    return kExitCheckFailed;
  }
  for (const compare::RunGate& gate : comparison.gates) {
    if (!gate.value) {
      throw UsageError(fmt::format("the gate on {} has no figure to judge: {}", gate.figure,
                                   gate.value.reason()));
    }
  }
  return kExitDone;
}

}  // namespace gpuscope::cli
