#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace gpuscope::output {

enum class SavedKind : std::uint8_t {
  bench,
  diagnosis,
  run_comparison,
  fleet,
  tuning,
  trace,  // Gzip, SQLite, a Chrome trace, or too large for a report. Other captures are `other`.
  pipe,   // Not looked into, since it can be read only once.
  other,
};

// By the `schema` in a report's text, which need not be whole. `other` if it names none of ours.
SavedKind kind_named_in(std::string_view text);

// What a file is, or a folder's report.json. One that is damaged counts as what it was meant to be,
// where that shows.
SavedKind kind_of(const std::filesystem::path& path);

}  // namespace gpuscope::output
