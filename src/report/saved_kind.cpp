#include "report/saved_kind.hpp"

#include "os/files.hpp"
#include "report/saved_run.hpp"
#include "report/store.hpp"
#include "support/text.hpp"

namespace gpuscope::report {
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

SavedKind kind_of(const std::filesystem::path& path) {
  // Far above any report. A capture can be many times larger, and is never held whole.
  constexpr std::uintmax_t kLargestReportBytes = 64 << 20;
  std::error_code ignored;
  const std::filesystem::path file =
      std::filesystem::is_directory(path, ignored) ? path / "report.json" : path;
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
  if (is_fleet(text)) {
    return SavedKind::fleet;
  }
  if (is_run_comparison(text)) {
    return SavedKind::run_comparison;
  }
  if (is_diagnosis(text)) {
    return SavedKind::diagnosis;
  }
  // It may follow a byte order mark, or blank lines.
  const bool is_object = text.find('{') < 64;
  return contains_any(text, {R"("gpuscope-bench/)"}) || (is_object && loads_as_benchmark(file))
             ? SavedKind::bench
             : SavedKind::other;
}

}  // namespace gpuscope::report
