#pragma once

#include <filesystem>
#include <string_view>

#include "base/os/program.hpp"
#include "profiler/format/settings.hpp"
#include "profiler/launcher/job.hpp"

namespace gpuscope::launcher {

inline constexpr std::string_view kRecorderName = "gpuscope-recorder.so";

// Throws UsageError if it is missing.
std::filesystem::path recorder_file();

// For a recording that begins now.
recording::Settings settings_of(const Job& job, recording::Start start);

// The variables by which the driver loads the recorder as it starts.
os::Variables injecting(const recording::Settings& settings);

}  // namespace gpuscope::launcher
