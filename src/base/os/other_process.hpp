#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/os/proc_files.hpp"

// Looks at another process without disturbing it.
namespace gpuscope::os {

// "/proc/PID"
std::string process_folder(int pid);

// The name of its program, of at most 15 letters. Empty if it cannot be seen.
std::string short_name_of(int pid);

struct MemoryPiece {
  std::uintptr_t from = 0;
  void* to = nullptr;
  std::size_t bytes = 0;
};

// Copies the pieces in order, up to the first that cannot be read. Returns how many it copied.
std::size_t read_memory(int pid, std::span<const MemoryPiece> pieces);

// The error with which the system refuses to let this process read that one, if it does.
std::optional<int> refusal_to_read(int pid);

// Where the 16 random bytes lie that the kernel gives each program as it starts; 0 if unknown.
std::uintptr_t address_of_random_bytes(int pid);

std::vector<int> threads_of(int pid);

// None if the process has no such thread.
std::optional<char> thread_state(int pid, int thread);

// Also true of one that only waits for its parent to take its status.
bool has_ended(int pid, int thread);

ThreadActivity thread_activity(int pid, int thread);

// Since it started.
struct ProcessUsage {
  char state = 0;
  double cpu_s = 0;
  double ended_children_cpu_s = 0;
  std::int64_t moved_bytes = 0;  // 0 where the system does not count them.
};

// None if it has gone.
std::optional<ProcessUsage> process_usage(int pid);

// The value of a variable that it was started with, if that is a whole number.
std::optional<std::int64_t> number_in_environment(int pid, const std::string& name);

// The id of the user that it runs as. None if it has gone.
std::optional<unsigned> owner_of(int pid);

// How long ago it started, to within a clock tick and never too long. None if it has gone.
std::optional<double> age_s(int pid);

// Whether a path means to it what it means to this process, which in a container it does not.
bool shares_file_system(int pid);

// Yama's setting, where the kernel has it.
std::optional<int> ptrace_scope();

}  // namespace gpuscope::os
