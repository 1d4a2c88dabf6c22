#pragma once

#include <filesystem>
#include <optional>

#include "cli/outputs.hpp"
#include "profiler/launcher/job.hpp"
#include "profiler/launcher/source_snapshot.hpp"

// The half of `profile` that turns what was captured into a report.
namespace gpuscope::cli {

// Where a run's report and its pages go. Their names were free when the program started, but it may
// have written files of those names since. Then they go to a new folder within the run's.
class ReportFolders {
 public:
  ReportFolders(const launcher::Job& job, Console& console) : job_(&job), console_(&console) {}

  std::filesystem::path for_report();
  std::filesystem::path for_pages();

 private:
  std::filesystem::path spare();

  const launcher::Job* job_;
  Console* console_;
  std::optional<std::filesystem::path> spare_;
};

// False if no report could be made. `with_counters` runs the program again, for --kernels.
// `snapshot` is empty under --no-source.
bool diagnose_job(const launcher::Job& job, const launcher::Captured& captured, bool with_counters,
                  std::optional<launcher::SourceSnapshot>& snapshot, const OutputFlags& flags,
                  ReportFolders& folders, Console& console);

}  // namespace gpuscope::cli
