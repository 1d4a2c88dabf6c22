#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "analysis/diagnose.hpp"
#include "analysis/source/excerpts.hpp"
#include "analysis/source/saved_source.hpp"
#include "analysis/source/source_files.hpp"
#include "base/output/results_folder.hpp"
#include "cli/commands.hpp"
#include "cli/diagnosing.hpp"
#include "cli/values.hpp"
#include "render/chrome_trace/trace_export.hpp"

namespace gpuscope::cli {
namespace {

namespace fs = std::filesystem;

struct AnalyzeArguments {
  std::vector<std::string> files;
  std::optional<std::string> out;
  std::optional<std::string> from;
  std::optional<std::string> to;
  std::optional<std::string> export_trace;
  std::optional<std::string> source;
  bool no_source = false;
  std::string columns;
  OutputFlags flags;
};

analysis::Bounds bounds_of(const AnalyzeArguments& arguments) {
  const analysis::Bounds bounds{parse_time("--from", arguments.from),
                                parse_time("--to", arguments.to)};
  if (bounds.to_ns && *bounds.to_ns <= bounds.from_ns.value_or(0)) {
    throw UsageError("--to must be later than --from");
  }
  return bounds;
}

// Before the captures are read, which can take minutes.
void require_room(const AnalyzeArguments& arguments) {
  if (arguments.out) {
    output::begin_run(*arguments.out);
    output::require_replaceable_report(*arguments.out);
  }
  if (!arguments.export_trace) {
    return;
  }
  const fs::path exported = *arguments.export_trace;
  for (const char* const own : {"report.json", "report.md", "report.html"}) {
    if (arguments.out && fs::weakly_canonical(fs::absolute(*arguments.out) / own) ==
                             fs::weakly_canonical(fs::absolute(exported))) {
      throw UsageError("--export-trace names the report's own file; give it another name");
    }
  }
  if (std::error_code ignored; fs::is_other(exported, ignored)) {
    throw UsageError(
        fmt::format("{:?} is a pipe or a device; give --export-trace a file", exported.string()));
  }
  output::require_replaceable(exported, output::Format::trace_export);
}

// An export is gpuscope's own file, but as an input it may be all that is left of its run.
void refuse_overwriting(const std::vector<trace::Source>& sources, const fs::path& exported) {
  for (const trace::Source& source : sources) {
    if (std::error_code ignored; fs::equivalent(source.file, exported, ignored)) {
      throw UsageError(fmt::format(
          "{:?} is a capture that would be written over; give --export-trace another name",
          source.file));
    }
  }
}

void require_source_folder(const AnalyzeArguments& arguments) {
  if (arguments.source && arguments.no_source) {
    throw UsageError("--source cannot go with --no-source; leave one of them out");
  }
  if (std::error_code absent; arguments.source && !fs::is_directory(*arguments.source, absent)) {
    throw UsageError(fmt::format(
        "{:?} is not a folder; give --source the one that holds the program", *arguments.source));
  }
}

// A capture may be a stranger's, so the paths that it names are never opened.
analysis::SourceCode source_for(const analysis::Diagnosis& diagnosis,
                                const AnalyzeArguments& arguments) {
  if (arguments.no_source) {
    return analysis::withheld_source();
  }
  if (!arguments.source) {
    return analysis::load_saved_source(diagnosis);
  }
  analysis::SourceCode code =
      analysis::excerpts_of(diagnosis, [folder = *arguments.source](const std::string& file) {
        return analysis::find_source_under(folder, file);
      });
  if (!code.excerpts.empty()) {
    code.remark =
        std::string(analysis::kLaterSourceCaveat) + (code.remark ? " " + *code.remark : "");
  }
  return code;
}

int run(const AnalyzeArguments& arguments) {
  const analysis::Bounds bounds = bounds_of(arguments);
  require_source_folder(arguments);
  require_room(arguments);
  Console console;
  const trace::Trace trace =
      load_captures({arguments.files.begin(), arguments.files.end()}, arguments.columns, console);
  if (arguments.export_trace) {
    refuse_overwriting(trace.sources, *arguments.export_trace);
    if (trace.timelines.empty() && trace.logs.empty()) {
      throw UsageError(
          fmt::format("{} have no times to export; give --export-trace a timeline or a log",
                      trace.kernel_summaries.empty() ? "counters" : "sums"));
    }
    if (trace.logs.empty() &&
        std::ranges::all_of(trace.timelines, &trace::Timeline::is_memory_snapshot)) {
      throw UsageError(
          "a memory snapshot has none of the GPU's work to export; give --export-trace a timeline "
          "or a log");
    }
  }
  const analysis::Outcome outcome = diagnose_captures(trace, bounds);

  const fs::path folder =
      arguments.out ? fs::path(*arguments.out) : output::new_results_folder("gpuscope-results");
  report_diagnosis(outcome, source_for(outcome.diagnosis, arguments), folder, arguments.flags,
                   console);
  if (arguments.export_trace) {
    render::export_trace(trace, outcome, *arguments.export_trace);
    announce("Trace, for ui.perfetto.dev", *arguments.export_trace, arguments.flags, console);
  }
  return kExitDone;
}

}  // namespace

Run declare_analyze(CLI::App& command) {
  const auto arguments = std::make_shared<AnalyzeArguments>();
  command
      .add_option(
          "FILE", arguments->files,
          "Captures of one run: a recording, PyTorch, JAX or TensorFlow traces, Nsight reports or "
          "exports, memory snapshots, logs of nvidia-smi or DCGM, or a folder or an archive of "
          "them")
      ->required()
      ->type_name("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  command
      .add_option("--out", arguments->out,
                  "Where the report goes (default: a new folder in gpuscope-results)")
      ->type_name("DIR");
  command
      .add_option(
          "--from", arguments->from,
          "Start of the part to diagnose, from the capture's first record, as in 1.5s or 200ms")
      ->type_name("TIME");
  command.add_option("--to", arguments->to, "Its end")->type_name("TIME");
  command
      .add_option("--columns", arguments->columns,
                  "The --query-gpu fields of an nvidia-smi log that has no header")
      ->type_name("A,B,…");
  command
      .add_option("--export-trace", arguments->export_trace,
                  "Also write the run as a trace that Perfetto opens")
      ->type_name("FILE");
  command
      .add_option("--source", arguments->source,
                  "The program's folder, for the page to show the lines that it points to")
      ->type_name("DIR");
  command.add_flag("--no-source", arguments->no_source,
                   "Keep the program's source out of the page");
  arguments->flags.declare_display(command);
  command.footer(
      "Examples:\n"
      "  gpuscope analyze trace.json.gz\n"
      "  gpuscope analyze run.nsys-rep counters.csv smi.csv --from 2s\n"
      "  gpuscope analyze traces/ --json");
  return [arguments] { return run(*arguments); };
}

}  // namespace gpuscope::cli
