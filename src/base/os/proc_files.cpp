#include "base/os/proc_files.hpp"

#include <elf.h>
#include <sys/syscall.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/text.hpp"

namespace gpuscope::os {
namespace {

std::uintptr_t parse_address(std::string_view text) {
  std::uintptr_t address = 0;
  if (text.starts_with("0x")) {
    std::from_chars(text.begin() + 2, text.end(), address, 16);
  }
  return address;
}

// Small enough for sums of many.
std::int64_t count_in(std::string_view text) {
  return std::clamp<std::int64_t>(parse_integer(text).value_or(0), 0, std::int64_t{1} << 50);
}

}  // namespace

std::optional<Stat> parse_stat(std::string_view text) {
  // The name comes before, and may hold brackets itself.
  const std::vector<std::string> fields = split(text.substr(text.rfind(')') + 1, 320), " ");
  if (fields.size() < 2) {
    return std::nullopt;
  }
  const auto ticks = [&](std::size_t at) { return at < fields.size() ? count_in(fields[at]) : 0; };
  return Stat{fields[0].front(), static_cast<int>(parse_integer(fields[1]).value_or(0)),
              ticks(11) + ticks(12), ticks(13) + ticks(14), ticks(19)};
}

bool ThreadActivity::waits_for_a_lock() const {
  return blocked && blocked->system_call == SYS_futex;
}

bool ThreadActivity::reads_standard_input() const {
  return blocked && blocked->system_call == SYS_read && blocked->first_argument == 0;
}

bool ThreadActivity::waits_for_sockets() const {
  const auto is_in = [&](long call) { return blocked && blocked->system_call == call; };
#ifdef SYS_poll
  if (is_in(SYS_epoll_wait) || is_in(SYS_poll) || is_in(SYS_select)) {
    return true;
  }
#endif
  return std::ranges::any_of(
      std::initializer_list<long>{SYS_accept, SYS_accept4, SYS_epoll_pwait, SYS_ppoll, SYS_pselect6,
                                  SYS_recvfrom, SYS_recvmsg},
      is_in);
}

bool ThreadActivity::waits_for_a_timer() const {
  return blocked &&
         (blocked->system_call == SYS_nanosleep || blocked->system_call == SYS_clock_nanosleep);
}

std::int64_t parse_moved_bytes(std::string_view text) {
  // The first two lines are "rchar: N" and "wchar: N".
  const std::vector<std::string> words = split(text.substr(0, 80), " \n");
  return words.size() < 4 ? 0 : count_in(words[1]) + count_in(words[3]);
}

ThreadActivity parse_activity(std::string_view text) {
  const std::vector<std::string> words = split(text, " \n");
  if (words.size() < 3) {
    return {.running = !words.empty() && words.front() == "running"};
  }
  return {.blocked = BlockedThread{parse_integer(words.front()).value_or(-1),
                                   parse_address(words[words.size() - 2]),
                                   parse_address(words.back()), parse_address(words[1])}};
}

std::uintptr_t find_random_bytes(std::string_view entries) {
  Elf64_auxv_t entry{};
  for (std::size_t at = 0; at + sizeof entry <= entries.size(); at += sizeof entry) {
    std::memcpy(&entry, &entries[at], sizeof entry);
    if (entry.a_type == AT_RANDOM) {
      return entry.a_un.a_val;
    }
  }
  return 0;
}

}  // namespace gpuscope::os
