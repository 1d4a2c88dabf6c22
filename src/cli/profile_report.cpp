#include "cli/profile_report.hpp"

#include <fmt/format.h>

#include "analysis/diagnose.hpp"
#include "analysis/importers/load.hpp"
#include "analysis/source/excerpts.hpp"
#include "analysis/source/saved_source.hpp"
#include "base/os/process.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "cli/diagnosing.hpp"
#include "profiler/launcher/heaviest.hpp"
#include "render/json/diagnosis.hpp"
#include "render/pages.hpp"

namespace gpuscope::cli {
namespace {

// The page has the source all the same if it cannot be saved.
analysis::SourceCode keep_source(const analysis::Diagnosis& diagnosis,
                                 std::optional<launcher::SourceSnapshot>& snapshot,
                                 Console& console) {
  if (!snapshot) {
    return analysis::withheld_source();
  }
  analysis::SourceCode source = analysis::excerpts_of(
      diagnosis, [&](const std::string& file) { return snapshot->text_of(file); });
  try {
    analysis::save_source(source, diagnosis);
  } catch (const UsageError& error) {
    console.warn(fmt::format("the source is not saved: {}", error.what()));
  }
  return source;
}

void report_run(const analysis::Outcome& outcome, const analysis::SourceCode& source,
                ReportFolders& folders, const OutputFlags& flags, Console& console) {
  const std::filesystem::path pages_folder = folders.for_pages();
  if (const std::filesystem::path folder = folders.for_report(); folder != pages_folder) {
    output::replace_report(folder, render::to_json(outcome.diagnosis));
  }
  console.print("\n");
  report_diagnosis(outcome, source, pages_folder, flags, console);
}

// The program has outlived the window, and its report now says how it ended.
void update_report(const analysis::Outcome& outcome, const analysis::SourceCode& source,
                   const launcher::Job& job, ReportFolders& folders, Console& console) {
  const std::string json = render::to_json(outcome.diagnosis);
  output::replace_report(folders.for_report(), json);
  if (job.rank && job.rank->number > 0) {
    return;
  }
  const std::filesystem::path pages_folder = folders.for_pages();
  if (pages_folder != folders.for_report()) {
    output::replace_report(pages_folder, json);
  }
  const render::Document document = page_of(outcome, source);
  const analysis::Diagnosis& diagnosis = outcome.diagnosis;
  if (const auto warning =
          output::save_pages(render::to_pages(document, pages_folder / "report.html"))) {
    console.warn(*warning);
  }
  if (diagnosis.program && diagnosis.program->has_failed()) {
    console.warn(
        fmt::format("the program {}, as its report now says", diagnosis.program->ending_text()));
  }
}

// One rank speaks for all: the diagnosis of the job comes from reading them together.
void report_rank(const analysis::Outcome& outcome, const analysis::SourceCode& source,
                 const launcher::Job& job, const os::Rank& rank, ReportFolders& folders,
                 OutputFlags flags, Console& console) {
  if (rank.number > 0) {
    output::replace_report(folders.for_report(), render::to_json(outcome.diagnosis));
    return;
  }
  flags.no_open = true;
  report_run(outcome, source, folders, flags, console);
  console.print(fmt::format(
      "That was rank 0 of {}. For the whole job, and its straggler: gpuscope analyze {}\n",
      rank.count, printable(job.folder.parent_path().string())));
}

// A log that cannot be read must not cost the diagnosis.
trace::Trace load_captured(const launcher::Captured& captured, Console& console) {
  try {
    return load_captures(captured.files, {}, console);
  } catch (const UsageError&) {
    return load_captures({captured.files.front()}, {}, console);
  }
}

void add_counters(const launcher::Job& job, const analysis::Outcome& outcome, trace::Trace& trace,
                  Console& console) {
  std::vector<launcher::CountedKernel> kernels = launcher::heaviest_kernels(trace, outcome);
  if (kernels.empty()) {
    trace.warnings.emplace_back("--kernels has nothing to count, as no kernel was recorded");
    return;
  }
  console.print(fmt::format("Running the program again, under Nsight Compute, for its {}.\n",
                            counted(std::ssize(kernels), "heaviest kernel")));
  os::catch_stop_signals();
  const launcher::KernelCounts counts =
      launcher::count_kernels(job.command, std::move(kernels), job.folder);
  std::ranges::copy(counts.warnings, std::back_inserter(trace.warnings));
  if (!counts.tables.empty()) {
    const trace::Trace table = trace::load(counts.tables, {});
    trace.counters = table.counters;
    std::ranges::copy(table.sources, std::back_inserter(trace.sources));
  }
}

}  // namespace

std::filesystem::path ReportFolders::for_report() {
  return output::has_room_for_report(job_->folder) ? job_->folder : spare();
}

std::filesystem::path ReportFolders::for_pages() {
  return output::has_room_for_pages(job_->folder) ? for_report() : spare();
}

std::filesystem::path ReportFolders::spare() {
  if (!spare_) {
    spare_ = output::new_results_folder(job_->folder);
    console_->warn(fmt::format(
        "the program wrote a file with the name of gpuscope's report, which is kept; what would "
        "have replaced it is in {:?}",
        spare_->string()));
  }
  return *spare_;
}

bool diagnose_job(const launcher::Job& job, const launcher::Captured& captured, bool with_counters,
                  std::optional<launcher::SourceSnapshot>& snapshot, const OutputFlags& flags,
                  ReportFolders& folders, Console& console) {
  std::vector<std::string> unsaid = captured.warnings;
  try {
    if (!captured.files.empty()) {
      trace::Trace trace = load_captured(captured, console);
      trace.warnings.insert(trace.warnings.end(), unsaid.begin(), unsaid.end());
      analysis::Outcome outcome = diagnose_captures(trace, {});
      if (with_counters) {
        add_counters(job, outcome, trace, console);
        outcome = diagnose_captures(trace, {});
      }
      if (const std::optional<os::Ending>& ending = captured.ending) {
        outcome.diagnosis.program = ending->signal == 0
                                        ? analysis::Program{.status = ending->status}
                                        : analysis::Program{.signal = ending->signal};
      }
      const analysis::SourceCode source = keep_source(outcome.diagnosis, snapshot, console);
      if (captured.is_update) {
        unsaid.clear();
        update_report(outcome, source, job, folders, console);
        return true;
      }
      unsaid = outcome.diagnosis.warnings;
      if (job.rank) {
        report_rank(outcome, source, job, *job.rank, folders, flags, console);
        return true;
      }
      report_run(outcome, source, folders, flags, console);
      return true;
    }
  } catch (const std::exception& error) {
    unsaid.push_back(fmt::format("the report was not finished: {}", error.what()));
  }
  for (const std::string& warning : unsaid) {
    console.warn(warning);
  }
  return false;
}

}  // namespace gpuscope::cli
