#include "base/output/saved_kind.hpp"

#include <algorithm>
#include <array>

#include "base/os/files.hpp"
#include "base/output/report_text.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"

namespace gpuscope::output {
namespace {

// GPU-ML-Bench's reports do not name their format.
bool is_legacy_report(const std::string& text) try {
  constexpr std::array kBlocks{"bandwidth", "pcie",        "gemm",         "activations",
                               "jitter",    "overlap",     "accuracy",     "conv",
                               "train_cnn", "transformer", "sdp_attention"};
  const Json report = parse_report(text);
  return !report.contains("schema") && report.contains("system") &&
         (report.contains(Json::json_pointer("/meta/timestamp")) ||
          std::ranges::any_of(kBlocks, [&](const char* key) { return report.contains(key); }));
} catch (const std::exception&) {
  return false;
}

}  // namespace

SavedKind kind_named_in(std::string_view text) {
  constexpr auto kFormats = std::to_array<std::pair<std::string_view, SavedKind>>(
      {{R"("gpuscope-bench/)", SavedKind::bench},
       {R"("gpuscope-diagnosis/)", SavedKind::diagnosis},
       {R"("gpuscope-run-comparison/)", SavedKind::run_comparison},
       {R"("gpuscope-fleet/)", SavedKind::fleet},
       {R"("gpuscope-tuning/)", SavedKind::tuning}});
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
  // An archive may hold a report beside its captures.
  const bool is_archive = text.starts_with("PK\x03\x04") || text.find("ustar", 257) == 257;
  if (is_archive || text.starts_with("\x1f\x8b") || text.starts_with("SQLite format") ||
      contains_any(text, {R"("traceEvents")"})) {
    return SavedKind::trace;
  }
  if (const SavedKind named = kind_named_in(text); named != SavedKind::other) {
    return named;
  }
  // It may follow a byte order mark, or blank lines.
  const bool is_object = text.find('{') < 64;
  return is_object && is_legacy_report(text) ? SavedKind::bench : SavedKind::other;
}

}  // namespace gpuscope::output
