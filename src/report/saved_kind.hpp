#pragma once

#include <cstdint>
#include <filesystem>

namespace gpuscope::report {

enum class SavedKind : std::uint8_t {
  bench,
  diagnosis,
  run_comparison,
  fleet,
  trace,  // Gzip, SQLite, a Chrome trace, or too large for a report. Other captures are `other`.
  pipe,   // Not looked into, since it can be read only once.
  other,
};

// What a file is, or a folder's report.json. One that is damaged counts as what it was meant to be,
// where that shows.
SavedKind kind_of(const std::filesystem::path& path);

}  // namespace gpuscope::report
