#pragma once

#include <filesystem>

#include "bench/plan.hpp"
#include "os/line_socket.hpp"
#include "team/messages.hpp"

namespace gpuscope::team {

// What the command line asked of every rank.
struct Job {
  bench::Plan plan;
  std::filesystem::path out;
  bool csv_summary = false;

  std::filesystem::path folder_of(int rank) const { return out / ("rank" + std::to_string(rank)); }
};

// One device's whole benchmark, saved in its rank's folder. For a process of its own.
void run_member(const Job& job, const Welcome& welcome, os::LineSocket& parent);

}  // namespace gpuscope::team
