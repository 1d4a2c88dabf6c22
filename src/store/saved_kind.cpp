#include "store/saved_kind.hpp"

#include <algorithm>
#include <array>

#include "os/files.hpp"
#include "store/saved_run.hpp"
#include "store/store.hpp"
#include "support/text.hpp"

namespace gpuscope::store {
namespace {

// GPU-ML-Bench's reports do not name their format.
bool loads_as_benchmark(const std::filesystem::path& file) {
  try {
    load_run(file);
    return true;
  } catch (const UsageError&) {
    return false;
  }
}

}  // namespace

SavedKind kind_named_in(std::string_view text) {
  constexpr auto kFormats = std::to_array<std::pair<std::string_view, SavedKind>>(
      {{R"("gpuscope-bench/)", SavedKind::bench},
       {R"("gpuscope-diagnosis/)", SavedKind::diagnosis},
       {R"("gpuscope-run-comparison/)", SavedKind::run_comparison},
       {R"("gpuscope-fleet/)", SavedKind::fleet}});
  // Only under its key: a report holds paths too, and a folder may be named like a format.
  constexpr std::string_view kKey = R"("schema")";
  for (std::size_t at = text.find(kKey); at != std::string_view::npos; at = text.find(kKey)) {
    text.remove_prefix(std::min(text.find_first_not_of(": \t\r\n", at + kKey.size()), text.size()));
    for (const auto& [start, kind] : kFormats) {
      if (text.starts_with(start)) {
        return kind;
      }
    }
  }
  return SavedKind::other;
}

SavedKind kind_of(const std::filesystem::path& path) {
  // Far above any report. A capture can be many times larger, and is never held whole.
  constexpr std::uintmax_t kLargestReportBytes = 64 << 20;
  std::error_code ignored;
  const std::filesystem::path file = report_file(path);
  if (std::filesystem::is_other(file, ignored)) {
    return SavedKind::pipe;
  }
  if (!std::filesystem::is_regular_file(file, ignored)) {
    return SavedKind::other;
  }
  if (std::filesystem::file_size(file, ignored) > kLargestReportBytes) {
    return SavedKind::trace;
  }
  const std::string text = os::read_file(file).value_or("");
  if (text.starts_with("\x1f\x8b") || text.starts_with("SQLite format") ||
      contains_any(text, {R"("traceEvents")"})) {
    return SavedKind::trace;
  }
  if (const SavedKind named = kind_named_in(text); named != SavedKind::other) {
    return named;
  }
  // It may follow a byte order mark, or blank lines.
  const bool is_object = text.find('{') < 64;
  return is_object && loads_as_benchmark(file) ? SavedKind::bench : SavedKind::other;
}

}  // namespace gpuscope::store
