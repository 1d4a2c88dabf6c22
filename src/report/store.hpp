#pragma once

#include <ctime>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuscope::report {

inline constexpr std::string_view kArchivePrefix = "report_";

// The dated reports in a folder, newest first.
std::vector<std::filesystem::path> archives_in(const std::filesystem::path& folder);

// Both throw UsageError, which names the folder and the cause.
void require_writable(const std::filesystem::path& folder);
void save_file(const std::filesystem::path& file, const std::string& contents);

// Whether this is the text of a report by `analyze`, whole or not.
bool is_diagnosis(std::string_view text);

// The same for a comparison of two runs of a program.
bool is_run_comparison(std::string_view text);

// And for a view of many benchmarks.
bool is_fleet(std::string_view text);

// Writes one of those three as the folder's report.json. Anything of another kind that has
// that name is archived first.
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

}  // namespace gpuscope::report
