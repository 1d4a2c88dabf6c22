#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <memory>

#include "base/output/results_folder.hpp"
#include "base/output/saved_kind.hpp"
#include "base/text.hpp"
#include "bench/sections.hpp"
#include "cli/commands.hpp"
#include "cli/compare_programs.hpp"
#include "cli/values.hpp"
#include "render/documents/bench_comparison.hpp"
#include "render/json/bench.hpp"
#include "render/terminal/terminal.hpp"

namespace gpuscope::cli {
namespace {

using output::SavedKind;

struct CompareArguments {
  ComparedPaths paths;
  OutputFlags flags;
  // For benchmarks.
  std::vector<std::string> only;
  std::vector<std::string> skip;
  std::optional<std::string> max_regression;
  // For programs.
  std::optional<std::string> items;
  std::optional<std::string> min_utilization_gain;
  std::optional<std::string> min_speedup;
  std::optional<std::string> max_memory_growth;
  std::optional<std::string> note;
  std::string columns;
};

std::vector<std::string> parse_sections(const std::vector<std::string>& arguments) {
  std::vector<std::string> known;
  std::ranges::transform(bench::all_sections(), std::back_inserter(known), &bench::Section::name);
  known.push_back(bench::burn_section().name);
  std::vector<std::string> names;
  for (const std::string& argument : arguments) {
    for (const std::string& name : split(argument, ", \t")) {
      if (std::ranges::find(known, name) == known.end()) {
        throw UsageError(unknown_name("section", name, known));
      }
      names.push_back(name);
    }
  }
  return names;
}

compare::Options bench_options_of(const CompareArguments& arguments) {
  compare::Options options{.only = parse_sections(arguments.only),
                           .skip = parse_sections(arguments.skip)};
  if (const std::optional<std::string>& text = arguments.max_regression) {
    options.max_regression = parse_share(*text);
    if (!options.max_regression || *options.max_regression > 1) {
      throw UsageError(fmt::format(
          "--max-regression cannot be {:?}; give a percentage from 0% to 100%, as in 5%", *text));
    }
  }
  return options;
}

compare::RunOptions program_options_of(const CompareArguments& arguments) {
  compare::RunOptions options;
  if (arguments.items) {
    options.items = parse_items(*arguments.items);
  }
  if (const std::optional<std::string>& text = arguments.min_utilization_gain) {
    options.min_utilization_gain = parse_share(*text);
    if (!options.min_utilization_gain) {
      throw UsageError(fmt::format(
          "--min-utilization-gain cannot be {:?}; give a percentage of 0% or more, as in 30%",
          *text));
    }
  }
  if (const std::optional<std::string>& text = arguments.min_speedup) {
    options.min_speedup = parse_factor(*text);
    if (!options.min_speedup) {
      throw UsageError(
          fmt::format("--min-speedup cannot be {:?}; give a factor above 0, as in 1.2", *text));
    }
  }
  if (const std::optional<std::string>& text = arguments.max_memory_growth) {
    options.max_memory_growth = parse_share(*text);
    if (!options.max_memory_growth) {
      throw UsageError(fmt::format(
          "--max-memory-growth cannot be {:?}; give a percentage of 0% or more, as in 5%", *text));
    }
  }
  // A note is one paragraph, however it was wrapped.
  if (const std::vector<std::string> words = split(arguments.note.value_or(""), " \t\r\n");
      !words.empty()) {
    options.note = fmt::format("{}", fmt::join(words, " "));
  }
  return options;
}

// A gate that was ignored would seem to have passed.
void refuse_flags(std::initializer_list<std::pair<std::string_view, bool>> flags,
                  std::string_view complaint) {
  for (const auto& [flag, is_given] : flags) {
    if (is_given) {
      throw UsageError(fmt::format("{} {}", flag, complaint));
    }
  }
}

// Where one of the two is a benchmark's report, the other is held to be one too, and its reader
// says what is wrong with it. A pipe cannot be looked into and then read, so it follows the other.
bool names_benchmarks(const ComparedPaths& paths) {
  const std::array kinds{output::kind_of(paths.before), output::kind_of(paths.after)};
  const auto count = [&](SavedKind kind) { return std::ranges::count(kinds, kind); };
  const auto path_of = [&](SavedKind kind) {
    return kinds[0] == kind ? paths.before : paths.after;
  };
  if (count(SavedKind::run_comparison) > 0) {
    throw UsageError(
        fmt::format("{:?} is itself a comparison; name a capture, or a diagnosis of one",
                    path_of(SavedKind::run_comparison)));
  }
  if (count(SavedKind::tuning) > 0) {
    throw UsageError(
        fmt::format("{:?} is a report of `tune`; name a capture, or a diagnosis of one",
                    path_of(SavedKind::tuning)));
  }
  if (count(SavedKind::fleet) > 0) {
    throw UsageError(
        fmt::format("{:?} is a fleet's report; name one card's", path_of(SavedKind::fleet)));
  }
  for (const SavedKind kind : {SavedKind::diagnosis, SavedKind::trace}) {
    if (count(SavedKind::bench) > 0 && count(kind) > 0) {
      throw UsageError(
          fmt::format("{:?} is a benchmark's report, and {:?} shows none of a benchmark's keys; "
                      "name two such reports, or two runs of a program",
                      path_of(SavedKind::bench), path_of(kind)));
    }
  }
  return count(SavedKind::bench) > 0 || count(SavedKind::pipe) == 2;
}

int compare_benchmarks(const CompareArguments& arguments, const compare::Options& options) {
  const store::SavedRun before = store::load_run(arguments.paths.before);
  const store::SavedRun after = store::load_run(arguments.paths.after);
  compare::Comparison comparison = compare::compare_runs(before.result, after.result, options);
  comparison.before = before.file.string();
  comparison.after = after.file.string();
  for (const store::SavedRun* const run : {&before, &after}) {
    if (const std::optional<std::string> reason = output::why_superseded(run->file)) {
      (comparison.gate ? comparison.gate->unjudged : comparison.warnings).push_back(*reason);
    }
  }
  const compare::Gate gate = comparison.gate.value_or(compare::Gate{});
  const auto refuse_unless_judged = [&] {
    if (gate.failures.empty() && !gate.unjudged.empty()) {
      throw UsageError("the gate cannot be judged: " + gate.unjudged.front());
    }
  };
  if (comparison.figures.empty()) {
    refuse_unless_judged();
  }
  if (arguments.paths.out) {
    output::require_writable(*arguments.paths.out);
    output::save_file(std::filesystem::path(*arguments.paths.out) / "compare.json",
                      output::Format::bench_comparison, render::to_json(comparison));
  }
  Console console;
  for (const std::string& warning : comparison.warnings) {
    console.warn(warning);
  }
  print_results(arguments.flags.json ? render::to_json(comparison)
                                     : render::to_terminal(render::document_of(comparison),
                                                           os::terminal_of(stdout)));
  refuse_unless_judged();
  return gate.has_passed() ? kExitDone : kExitCheckFailed;
}

int run(const CompareArguments& arguments) {
  const compare::Options bench_options = bench_options_of(arguments);
  const compare::RunOptions program_options = program_options_of(arguments);
  if (names_benchmarks(arguments.paths)) {
    refuse_flags({{"--items", arguments.items.has_value()},
                  {"--min-utilization-gain", arguments.min_utilization_gain.has_value()},
                  {"--min-speedup", arguments.min_speedup.has_value()},
                  {"--max-memory-growth", arguments.max_memory_growth.has_value()},
                  {"--note", arguments.note.has_value()},
                  {"--columns", !arguments.columns.empty()}},
                 "is for runs of a program, not for a benchmark's reports; leave it out, or gate "
                 "with --max-regression");
    return compare_benchmarks(arguments, bench_options);
  }
  // Read first: a damaged report of a benchmark ends up here too, and its fault is not the flags.
  Console console;
  const compare::RunComparison comparison =
      read_and_compare(arguments.paths, arguments.columns, program_options, console);
  refuse_flags({{"--max-regression", arguments.max_regression.has_value()},
                {"--only", !arguments.only.empty()},
                {"--skip", !arguments.skip.empty()}},
               "is for a benchmark's reports, not for runs of a program; leave it out, or gate "
               "with --min-speedup");
  return show_comparison(comparison, arguments.paths.out, arguments.flags, console);
}

void declare_program_flags(CLI::App& command, CompareArguments& arguments) {
  const auto add = [&](const char* flag, auto& value, const char* type, const char* purpose) {
    command.add_option(flag, value, purpose)->type_name(type)->group("For runs of a program");
  };
  add("--items", arguments.items, "A,B",
      "Items in a step before and after, for the speedup per item");
  add("--min-utilization-gain", arguments.min_utilization_gain, "PERCENT",
      "Exit with 1 if (after - before) / before is less, as in 30%");
  add("--min-speedup", arguments.min_speedup, "FACTOR",
      "Exit with 1 if the speedup is less, as in 1.2");
  add("--max-memory-growth", arguments.max_memory_growth, "PERCENT",
      "Exit with 1 if the peak memory grew by more, as in 5%");
  add("--note", arguments.note, "TEXT", "What was changed, for the write-up");
  add("--columns", arguments.columns, "A,B,…",
      "The --query-gpu fields of nvidia-smi logs that have no header");
}

void declare_bench_flags(CLI::App& command, CompareArguments& arguments) {
  const auto add = [&](const char* flag, auto& value, const char* type, const char* purpose) {
    return command.add_option(flag, value, purpose)->type_name(type)->group("For benchmarks");
  };
  add("--max-regression", arguments.max_regression, "PERCENT",
      "Exit with 1 if a figure got worse by more, as in 5%");
  add("--only", arguments.only, "SECTION", "Compare just these")
      ->take_all()
      ->allow_extra_args(false);
  add("--skip", arguments.skip, "SECTION", "Leave these out")->take_all()->allow_extra_args(false);
}

}  // namespace

Run declare_compare(CLI::App& command) {
  const auto arguments = std::make_shared<CompareArguments>();
  command
      .add_option("A", arguments->paths.before,
                  "Before: a capture, a diagnosis or a benchmark's report, or its folder")
      ->required()
      ->type_name("");
  command.add_option("B", arguments->paths.after, "After")->required()->type_name("");
  command
      .add_option("--out", arguments->paths.out,
                  "Also save the write-up there; for benchmarks, compare.json")
      ->type_name("DIR");
  arguments->flags.declare_display(command);
  declare_program_flags(command, *arguments);
  declare_bench_flags(command, *arguments);
  command.footer(
      "Examples:\n"
      "  gpuscope compare slow.json.gz fixed.json.gz --min-speedup 1.2\n"
      "  gpuscope compare before/ after/ --items 1,64 --note \"Batches of 64\" --out study\n"
      "  gpuscope compare baseline.csv good.csv --min-utilization-gain 30%\n"
      "  gpuscope compare before.pickle after.pickle --max-memory-growth 5%\n"
      "  gpuscope compare baseline.json gpuscope-results --max-regression 5% --skip pcie,launch");
  return [arguments] { return run(*arguments); };
}

}  // namespace gpuscope::cli
