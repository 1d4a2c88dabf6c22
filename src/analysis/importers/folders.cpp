#include "analysis/importers/folders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <set>

#include "base/output/files.hpp"
#include "base/text.hpp"
#include "profiler/format/settings.hpp"

namespace gpuscope::trace {
namespace {

namespace fs = std::filesystem;

std::set<fs::path> entries_of(const fs::path& folder) {
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

bool is_a_ranks(const fs::path& folder) {
  const std::string name = lower_case(folder.filename().string());
  return contains_any(name, {"rank", "worker", "node"}) || name.starts_with("host");
}

// Recording again replaces the report, but not its export. A copy may be a little younger too.
void note_if_stale(const fs::path& file, const fs::path& twin, Trace& trace) {
  if (file.string().ends_with("-rep") &&
      fs::last_write_time(file) > fs::last_write_time(twin) + std::chrono::seconds(5)) {
    trace.warnings.push_back(fmt::format(
        "read {:?}, which is older than {:?} and may be of an earlier run; name the one to read",
        twin.string(), file.filename().string()));
    trace.missing.push_back(
        fmt::format("{:?} is newer than the export that was read", file.string()));
  }
}

// Another run may lie beside each folder on the way that is no rank's.
void warn_of_choice(fs::path folder, const fs::path& top, std::vector<std::string>& warnings) {
  const auto is_below = [&](const fs::path& one) {
    return one.native().size() > top.native().size();
  };
  while (is_below(folder) && is_a_ranks(folder)) {
    folder = folder.parent_path();
  }
  fs::path above = folder;
  while (is_below(above) && !is_a_ranks(above)) {
    above = above.parent_path();
  }
  const std::string warning = fmt::format("read {:?}, the last folder with a capture in {:?}",
                                          folder.string(), above.string());
  if (is_below(folder) && std::ranges::count(warnings, warning) == 0) {
    warnings.push_back(warning);
  }
}

}  // namespace

bool is_named_like_timeline(const fs::path& file) {
  constexpr std::array kEndings{".json",  ".json.gz", ".gpuscope",  ".pb",
                                ".pb.gz", ".sqlite",  ".sqlite.gz", ".nsys-rep"};
  const std::string name = file.extension() == ".dvc" ? file.stem() : file.filename();
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

// A profiler may write one run twice, a report may lie beside its export, and `gpuscope profile`
// keeps what Nsight Compute printed.
std::optional<fs::path> better_twin_of(const fs::path& file) {
  const std::string name = file.string();
  for (const auto& [ending, twins_ending] :
       {std::pair{".trace.json.gz", ".xplane.pb"}, std::pair{".nsys-rep", ".sqlite"},
        std::pair{"/kernels.ncu-rep", "/kernels.csv"},
        std::pair{"/kernels-2.ncu-rep", "/kernels-2.csv"},
        std::pair{"/kernels.log", "/utilization.csv"},
        std::pair{"/kernels-2.log", "/utilization.csv"}}) {
    fs::path twin = name.substr(0, name.rfind(ending)) + twins_ending;
    if (std::error_code absent;
        name.ends_with(ending) && fs::file_size(twin, absent) > 0 && !absent) {
      return twin;
    }
  }
  if (std::error_code absent;
      file.extension() == ".dvc" && fs::exists(file.parent_path() / file.stem(), absent)) {
    return file.parent_path() / file.stem();
  }
  if (file.filename() == "perfetto_trace.json.gz") {
    for (const fs::path& other : entries_of(file.has_parent_path() ? file.parent_path() : ".")) {
      if (other.string().ends_with(".xplane.pb")) {
        return file.parent_path() / other.filename();
      }
    }
  }
  return std::nullopt;
}

std::vector<fs::path> recordings_in(const fs::path& folder) {
  std::error_code absent;
  if (const fs::path own = folder / recording::kFileName; fs::is_regular_file(own, absent)) {
    return {own};
  }
  std::vector<fs::path> ranks;
  for (const fs::path& entry : entries_of(folder)) {
    if (is_a_ranks(entry) && fs::is_regular_file(entry / recording::kFileName, absent)) {
      ranks.push_back(entry / recording::kFileName);
    }
  }
  return ranks;
}

bool search_folder(const fs::path& top, const std::function<bool(const fs::path&)>& read,
                   Trace& trace) {
  bool found_any = false;
  for (std::vector<fs::path> pending{top}; !pending.empty();) {
    const fs::path folder = std::move(pending.back());
    pending.pop_back();
    std::vector<fs::path> below;
    bool found = false;
    for (const fs::path& entry : entries_of(folder)) {
      if (entry.filename().string().starts_with('.') ||
          (entry.filename() == output::kSourceName &&
           output::is_own(entry, output::Format::source))) {
        continue;
      }
      if (fs::is_directory(fs::symlink_status(entry))) {
        if (entry.filename() != output::kEarlierFolder) {
          below.push_back(entry);
        }
      } else if (const std::optional<fs::path> twin = better_twin_of(entry)) {
        note_if_stale(entry, *twin, trace);
      } else if (std::error_code broken_link;
                 fs::is_regular_file(entry, broken_link) ||
                 (!fs::exists(entry, broken_link) && is_named_like_timeline(entry))) {
        found = read(entry) || found;
      }
    }
    // A rank's subfolders, such as its earlier runs, are no further ranks.
    if (!found || folder == top || !is_a_ranks(folder)) {
      pending.insert(pending.end(), below.begin(), below.end());
    }
    if (found) {
      found_any = true;
      std::erase_if(pending, std::not_fn(is_a_ranks));
      warn_of_choice(folder, top, trace.warnings);
    }
  }
  return found_any;
}

}  // namespace gpuscope::trace
