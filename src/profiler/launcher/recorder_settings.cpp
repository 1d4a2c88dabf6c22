#include "profiler/launcher/recorder_settings.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os/library.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "gpu/library_folders.hpp"

namespace gpuscope::launcher {
namespace {

namespace fs = std::filesystem;

// For a program that brings none.
std::string folders_with_cupti() {
  std::vector<std::string> folders;
  gpu::search_nvidia_folders([&](const fs::path& folder) {
    std::error_code absent;
    if (!folder.empty() && (fs::exists(folder / "libcupti.so.12", absent) ||
                            fs::exists(folder / "libcupti.so.13", absent))) {
      folders.push_back(folder);
    }
    return false;
  });
  return fmt::format("{}", fmt::join(folders, ":"));
}

}  // namespace

fs::path recorder_file() {
  fs::path recorder = os::own_library_folder() / kRecorderName;
  if (!fs::exists(recorder)) {
    throw UsageError(fmt::format("{:?} is missing; install gpuscope again", recorder.string()));
  }
  return recorder;
}

recording::Settings settings_of(const Job& job, recording::Start start) {
  const std::optional<std::string> haste = os::environment_variable("GPUSCOPE_BURST_DIVISOR");
  return {fs::absolute(job.folder / recording::kFileName).string(),
          recording::wall_clock_ns(),
          job.delay_ns,
          job.duration_ns ? job.delay_ns + *job.duration_ns : INT64_MAX,
          job.full,
          std::clamp<std::int64_t>(parse_integer(haste.value_or("")).value_or(1), 1, 1000),
          job.shapes,
          start,
          job.follows_marks,
          start == recording::Start::launched ? "" : folders_with_cupti()};
}

os::Variables injecting(const recording::Settings& settings) {
  return {{"CUDA_INJECTION64_PATH", recorder_file()},
          {"NVTX_INJECTION64_PATH", recorder_file()},
          {"GPUSCOPE_CUPTI_FOLDERS", folders_with_cupti()},
          {recording::kSettingsVariable, recording::to_text(settings)}};
}

}  // namespace gpuscope::launcher
