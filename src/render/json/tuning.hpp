#pragma once

#include <filesystem>
#include <string>

#include "tune/tuning.hpp"

namespace gpuscope::render {

// report.json, as schemas/tuning.schema.json describes it.
std::string to_json(const tune::Tuning& tuning);

// Throws UsageError.
tune::Tuning load_tuning(const std::filesystem::path& path);

}  // namespace gpuscope::render
