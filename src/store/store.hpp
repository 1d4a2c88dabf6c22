#pragma once

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// A results folder, and the files in it.
namespace gpuscope::store {

inline constexpr std::string_view kArchivePrefix = "report_";

// A folder stands for its report.json.
std::filesystem::path report_file(const std::filesystem::path& path);

// docs/report.md states it. Far above any real one.
inline constexpr std::size_t kLongestReportBytes = std::size_t{256} << 20U;

// A report's text. Of a file that is too long, just enough for parse_report() to refuse it.
std::optional<std::string> read_report(const std::filesystem::path& file);

// The dated reports in a folder, newest first.
std::vector<std::filesystem::path> archives_in(const std::filesystem::path& folder);

// Both throw UsageError, which names the folder and the cause.
void require_writable(const std::filesystem::path& folder);
void save_file(const std::filesystem::path& file, const std::string& contents);

// A folder under `parent` that is named for this moment, and that no other run has.
std::filesystem::path new_dated_folder(const std::filesystem::path& parent);

// Writes a diagnosis, a comparison or a fleet's report as the folder's report.json. Anything of
// another kind that has that name is archived first.
void replace_report(const std::filesystem::path& folder, const std::string& json);

// One run's files in a results folder: report.json, and a dated copy that no other run touches.
class Store {
 public:
  // Throws UsageError at once if the files could not be written.
  explicit Store(std::filesystem::path folder);

  // May be called again as the run goes on. Throws Error.
  void save(const std::string& json, std::time_t start_time);

  std::filesystem::path latest() const { return folder_ / "report.json"; }

 private:
  std::filesystem::path folder_;
  std::optional<std::filesystem::path> archive_;
};

}  // namespace gpuscope::store
