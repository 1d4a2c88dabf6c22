#include "profiler/launcher/folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/errors.hpp"
#include "base/output/pages.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "profiler/format/settings.hpp"
#include "profiler/launcher/kernel_counters.hpp"

namespace gpuscope::launcher {
namespace {

namespace fs = std::filesystem;
using output::Format;

// Held by whichever process is recording into its folder.
constexpr std::string_view kRecordingLock = ".gpuscope-recording";
// Held while a process decides what is left of an earlier run.
constexpr std::string_view kStartMutex = ".gpuscope-starting";
// Names the job whose ranks the folder holds.
constexpr std::string_view kJobFile = ".gpuscope-job";

[[noreturn]] void refuse_as_busy(const fs::path& folder) {
  throw UsageError(
      fmt::format("another `gpuscope profile` is recording into {:?}; wait for it, or give --out "
                  "another folder",
                  folder.string()));
}

bool is_being_recorded(const fs::path& folder) {
  return fs::exists(folder / kRecordingLock) && !os::LockFile(folder / kRecordingLock).is_held();
}

std::vector<fs::path> rank_folders(const fs::path& top) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(top)) {
    if (const std::string name = entry.path().filename();
        name.starts_with("rank") && parse_integer(name.substr(4)) && entry.is_directory()) {
      folders.push_back(entry.path());
    }
  }
  return folders;
}

// Only gpuscope's own: the folder may be the user's project.
std::vector<fs::path> files_of_run(const fs::path& folder) {
  std::vector<fs::path> files = output::own_pages({folder / "report.md", folder / "report.html"});
  const auto add_if = [&](std::string_view name, bool is_ours) {
    if (is_ours && fs::exists(folder / name)) {
      files.push_back(folder / name);
    }
  };
  const bool has_recording = output::is_own(folder / recording::kFileName, Format::recording);
  const bool has_log = output::is_own(folder / kLogName, Format::utilization_log);
  const bool has_report = output::holds_report(folder);
  add_if(recording::kFileName, has_recording);
  add_if(kLogName, has_log);
  add_if("report.json", has_report);
  add_if(output::kSourceName, output::is_own(folder / output::kSourceName, Format::source));
  // Nsight's files have no mark of ours, and are known by the company that they keep.
  add_if(kNsysName, (has_log || has_report) && !has_recording);
  for (const std::string_view name : kCounterFiles) {
    add_if(name, (has_recording || has_log) && fs::exists(folder / "kernels.log"));
  }
  return files;
}

// A job's ranks start together, so one that ended this long ago was no rank of a job that starts.
bool has_long_ended_rank(const fs::path& top) {
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::minutes(1);
  return std::ranges::any_of(rank_folders(top), [&](const fs::path& folder) {
    const std::vector<fs::path> files = files_of_run(folder);
    return !files.empty() && !is_being_recorded(folder) &&
           std::ranges::all_of(
               files, [&](const fs::path& file) { return fs::last_write_time(file) < long_ago; });
  });
}

}  // namespace

RunFolder::RunFolder(const fs::path& top, const std::optional<os::Rank>& rank)
    : top_(top), path_(rank ? top / fmt::format("rank{}", rank->number) : top), archive_(top) {
  output::require_writable(top_);
  const os::FolderMutex mutex(top_ / kStartMutex);
  if (is_being_recorded(top_) || is_being_recorded(path_)) {
    refuse_as_busy(top_);
  }
  if (rank) {
    join_job(*rank);
    output::require_writable(path_);
  } else {
    archive_ranks(/*spare_running=*/false);
    archive_run(top_);
    output::remove(top_ / kJobFile, Format::state);
  }
  if (!lock_.emplace(path_ / kRecordingLock).is_held()) {
    refuse_as_busy(path_);
  }
}

// The ranks do not talk to each other, and not every launcher names its jobs. But a rank that finds
// its own place taken, or another rank long ended, is the first of a new job. It clears the places
// of all, so that no earlier rank stands in for one that never starts.
void RunFolder::join_job(const os::Rank& rank) {
  const std::string job = fmt::format("{} ranks {}\n", rank.count, rank.job.value_or(""));
  const bool is_same_job = os::read_file(top_ / kJobFile) == job;
  if (!is_same_job || !files_of_run(path_).empty() || (!rank.job && has_long_ended_rank(top_))) {
    archive_ranks(/*spare_running=*/is_same_job);
    archive_run(top_);
    output::write(top_ / kJobFile, Format::state, job);
  }
}

void RunFolder::archive_ranks(bool spare_running) {
  std::vector<fs::path> folders = rank_folders(top_);
  if (std::erase_if(folders, is_being_recorded) > 0 && !spare_running) {
    refuse_as_busy(top_);
  }
  for (const fs::path& folder : folders) {
    const bool had_run = !files_of_run(folder).empty();
    archive_run(folder);
    if (had_run && fs::is_empty(folder)) {
      fs::remove(folder);
    }
  }
}

void RunFolder::archive_run(const fs::path& folder) {
  for (const fs::path& file : files_of_run(folder)) {
    archive_.take(file);
  }
}

void RunFolder::require_room(bool with_nsys, bool with_counters, bool with_source) const {
  output::require_replaceable_report(path_);
  output::require_replaceable(path_ / kLogName, Format::utilization_log);
  if (with_nsys) {
    output::require_replaceable(path_ / kNsysName, Format::third_party);
  } else {
    output::require_replaceable(path_ / recording::kFileName, Format::recording);
  }
  if (with_source && !with_nsys) {
    output::require_replaceable(path_ / output::kSourceName, Format::source);
  }
  if (with_counters) {
    for (const std::string_view name : kCounterFiles) {
      output::require_replaceable(path_ / name, Format::third_party);
    }
  }
}

}  // namespace gpuscope::launcher
