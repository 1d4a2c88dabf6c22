#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "profiler/format/reader.hpp"

namespace gpuscope::launcher {

// Tells when a window ends that the program's processes mark with cudaProfilerStart.
class MarkedWindow {
 public:
  // Ranks reach their marks one after another, unless only one of them has any. So once the marked
  // ones have stopped, the others get this long. The caller keeps `stopped` up to date.
  MarkedWindow(std::int64_t longest_lag_ns, const std::set<int>& stopped)
      : longest_lag_ns_(longest_lag_ns), stopped_(&stopped) {}

  void read(const recording::Record& record);

  bool has_begun() const { return !marked_.empty(); }
  bool has_ended(std::int64_t now_ns);

  // Names the ranks that still run and have made no mark, if there are any.
  std::optional<std::string> warning() const;

 private:
  std::vector<std::string> unmarked_ranks() const;

  std::int64_t longest_lag_ns_;
  const std::set<int>* stopped_;
  std::int64_t last_open_ns_ = 0;
  std::set<int> marked_;
  std::map<int, std::int64_t> ranks_;  // By process.
};

}  // namespace gpuscope::launcher
