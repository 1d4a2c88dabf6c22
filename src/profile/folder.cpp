#include "profile/folder.hpp"

#include <fmt/format.h>

#include <vector>

#include "profile/kernel_counters.hpp"
#include "store/store.hpp"
#include "support/text.hpp"

namespace gpuscope::profile {

namespace fs = std::filesystem;

std::optional<fs::path> set_earlier_run_aside(const fs::path& folder) {
  std::optional<fs::path> aside;
  std::vector<std::string_view> names{kRecordingName, kLogName,    kNsysName,
                                      "report.json",  "report.md", "report.html"};
  names.insert(names.end(), kCounterFiles.begin(), kCounterFiles.end());
  for (const std::string_view name : names) {
    if (fs::exists(folder / name)) {
      if (!aside) {
        aside = store::new_dated_folder(folder / "earlier");
      }
      fs::rename(folder / name, *aside / name);
    }
  }
  return aside;
}

fs::path folder_of_rank(const fs::path& top, int rank) { return top / fmt::format("rank{}", rank); }

std::optional<fs::path> set_earlier_job_aside(const fs::path& top, int ranks) {
  std::optional<fs::path> aside = set_earlier_run_aside(top);
  const std::vector<fs::path> entries{fs::directory_iterator(top), fs::directory_iterator()};
  for (const fs::path& entry : entries) {
    const std::string name = entry.filename();
    if (name.starts_with("rank") && parse_integer(name.substr(4)) >= ranks &&
        (fs::exists(entry / kRecordingName) || fs::exists(entry / kNsysName))) {
      aside = aside ? *aside : store::new_dated_folder(top / "earlier");
      fs::rename(entry, *aside / name);
    }
  }
  return aside;
}

}  // namespace gpuscope::profile
