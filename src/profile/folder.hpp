#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

// The folder that a run is recorded into.
namespace gpuscope::profile {

inline constexpr std::string_view kRecordingName = "recording.gpuscope";
inline constexpr std::string_view kLogName = "utilization.csv";
inline constexpr std::string_view kNsysName = "nsys.nsys-rep";

// Where a launcher's rank records, within the folder of the whole job.
std::filesystem::path folder_of_rank(const std::filesystem::path& top, int rank);

// Moves what an earlier run left in `folder` into a dated folder within it, and gives that.
std::optional<std::filesystem::path> set_earlier_run_aside(const std::filesystem::path& folder);

// The same for what would pass for a part of a job of `ranks`: an earlier run of one process, and
// the further ranks of a larger job.
std::optional<std::filesystem::path> set_earlier_job_aside(const std::filesystem::path& top,
                                                           int ranks);

}  // namespace gpuscope::profile
