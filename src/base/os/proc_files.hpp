#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// What the files of a process or a thread under /proc say.
namespace gpuscope::os {

struct Stat {
  char state = 0;  // 'R', 'S', 'T', 'Z' and so on, as in ps.
  int parent = 0;
  // In clock ticks: its own time on a core, and that of the children that it has waited for.
  std::int64_t cpu_ticks = 0;
  std::int64_t children_cpu_ticks = 0;
  std::int64_t start_ticks = 0;  // Since the machine booted.
};

// Of `stat`.
std::optional<Stat> parse_stat(std::string_view text);

struct BlockedThread {
  long system_call = -1;  // -1 if it is in none: stopped, or waiting for a page.
  std::uintptr_t stack_pointer = 0;
  std::uintptr_t instruction = 0;
  std::uintptr_t first_argument = 0;

  bool operator==(const BlockedThread&) const = default;
};

struct ThreadActivity {
  bool running = false;
  std::optional<BlockedThread> blocked;  // Neither, if the system does not say.

  // Asleep on a mutex, a condition or the like.
  bool waits_for_a_lock() const;
  bool reads_standard_input() const;
  // In a call by which a server waits for its clients.
  bool waits_for_sockets() const;
  bool waits_for_a_timer() const;
};

// Of `syscall`.
ThreadActivity parse_activity(std::string_view text);

// Of `io`: the bytes read and written, through files and pipes alike.
std::int64_t parse_moved_bytes(std::string_view text);

// Of `auxv`: the address of the random bytes, or 0.
std::uintptr_t find_random_bytes(std::string_view entries);

}  // namespace gpuscope::os
