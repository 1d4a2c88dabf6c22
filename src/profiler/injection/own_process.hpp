#pragma once

#include <cstdint>
#include <string>
#include <vector>

// This process's place in its job, and what tells a worker that its parent ended from a program
// that failed.
namespace gpuscope::injection {

// -1 if no launcher has given it one.
std::int64_t rank_of_process();

// As a Python process does that starts workers.
bool parent_runs_same_program();

bool handles_sigterm();

// By its threads' names.
bool runs_nccl();

// The names of the debugging switches that it turns on. No value is kept.
std::vector<std::string> switches_in_environment();

}  // namespace gpuscope::injection
