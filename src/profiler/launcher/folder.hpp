#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/os/launcher.hpp"
#include "base/os/locks.hpp"
#include "base/output/files.hpp"

namespace gpuscope::launcher {

inline constexpr std::string_view kLogName = "utilization.csv";
inline constexpr std::string_view kNsysName = "nsys.nsys-rep";

// The folder that one run records into, which no other does while this lasts.
class RunFolder {
 public:
  // A launcher's rank gets `top`/rankN. What an earlier run left, and would pass for a part of this
  // one, moves to `top`/earlier. Throws UsageError if another run is recording there.
  RunFolder(const std::filesystem::path& top, const std::optional<os::Rank>& rank);

  const std::filesystem::path& path() const { return path_; }

  // Where the earlier run's files are now, if this process moved any.
  const std::optional<std::filesystem::path>& earlier_run() const { return archive_.folder(); }

  // Throws UsageError if a file that is left is in the way of one that the run will write.
  void require_room(bool with_nsys, bool with_counters, bool with_source) const;

 private:
  void join_job(const os::Rank& rank);
  void archive_ranks(bool spare_running);
  void archive_run(const std::filesystem::path& folder);

  std::filesystem::path top_;
  std::filesystem::path path_;
  output::Archive archive_;
  std::optional<os::LockFile> lock_;
};

}  // namespace gpuscope::launcher
