#pragma once

#include <filesystem>

#include "profiler/launcher/running_job.hpp"

namespace gpuscope::cli {

// The talk with python/gpuscope/_profile.py, over a socket that is our standard input. Each side
// sends one line of JSON: we the recorder's settings, and it the names of its cells as it ends.
launcher::Block block_of_caller(const std::filesystem::path& folder);

}  // namespace gpuscope::cli
