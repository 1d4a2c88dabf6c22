#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "profiler/launcher/job.hpp"

// Records a program that is running already, and leaves it running.
namespace gpuscope::launcher {

struct RunningJob {
  int process = 0;
  std::vector<std::string> command;
  std::vector<int> with_cuda;  // Of it and its children.
};

// Throws UsageError if it has ended or is another user's, and unless `may_use_no_gpu` if none of
// its processes has started CUDA.
RunningJob find_running_job(int process, bool may_use_no_gpu = false);

// For `job`'s duration, or until Ctrl-C. A process that cannot have the recorder is watched from
// outside, with a warning.
Captured record_running(const Job& job, const RunningJob& running);

// Of a process that starts and ends its recorder itself.
struct Block {
  std::function<void(const std::string& settings)> begin;
  // Once it has ended: the names of its sources that are no files, as a notebook's cells are.
  std::function<std::optional<std::map<std::string, std::string>>()> ending;
};

Captured record_block(const Job& job, RunningJob running, const Block& block);

}  // namespace gpuscope::launcher
