#include "base/os/other_process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ctime>
#include <filesystem>

#include "base/os/descriptor.hpp"
#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gpuscope::os {
namespace {

// In one read, which makes it one moment's state. Empty if it cannot be read.
std::string read_small_proc_file(const std::string& path) {
  const int number = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (number < 0) {
    return {};
  }
  const Descriptor file(number);
  std::array<char, 1024> text{};
  const ssize_t bytes = ::read(file.get(), text.data(), text.size());
  return {text.data(), bytes < 0 ? 0 : static_cast<std::size_t>(bytes)};
}

}  // namespace

std::string process_folder(int pid) { return fmt::format("/proc/{}", pid); }

std::string short_name_of(int pid) {
  // A program may put its arguments there too.
  const std::string name = read_small_proc_file(process_folder(pid) + "/comm");
  return name.substr(0, name.find_first_of(" \n"));
}

std::size_t read_memory(int pid, std::span<const MemoryPiece> pieces) {
  std::vector<iovec> here;
  std::vector<iovec> there;
  here.reserve(pieces.size());
  there.reserve(pieces.size());
  for (const MemoryPiece& piece : pieces) {
    here.push_back({piece.to, piece.bytes});
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it points into the other process.
    there.push_back({reinterpret_cast<void*>(piece.from), piece.bytes});
  }
  std::size_t done = 0;
  while (done < pieces.size()) {
    const std::size_t count = std::min<std::size_t>(pieces.size() - done, IOV_MAX);
    ssize_t bytes = ::process_vm_readv(pid, &here[done], count, &there[done], count, 0);
    for (const std::size_t end = done + count; done < end; ++done) {
      bytes -= static_cast<ssize_t>(pieces[done].bytes);
      if (bytes < 0) {
        return done;
      }
    }
  }
  return done;
}

std::optional<int> refusal_to_read(int pid) {
  char byte = 0;
  const iovec here{&byte, 1};
  const iovec nowhere{nullptr, 1};
  if (::process_vm_readv(pid, &here, 1, &nowhere, 1, 0) >= 0 || errno == EFAULT || errno == ESRCH) {
    return std::nullopt;
  }
  return errno;
}

std::uintptr_t address_of_random_bytes(int pid) {
  return find_random_bytes(read_small_proc_file(process_folder(pid) + "/auxv"));
}

std::vector<int> threads_of(int pid) {
  std::vector<int> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(process_folder(pid) + "/task", error), end;
       !error && entry != end; entry.increment(error)) {
    if (const auto thread = parse_integer(entry->path().filename().native())) {
      threads.push_back(static_cast<int>(*thread));
    }
  }
  return threads;
}

bool has_ended(int pid, int thread) {
  const char state = thread_state(pid, thread).value_or('X');
  return state == 'Z' || state == 'X';
}

std::optional<char> thread_state(int pid, int thread) {
  const std::optional<Stat> stat =
      parse_stat(read_small_proc_file(fmt::format("/proc/{}/task/{}/stat", pid, thread)));
  return stat ? std::optional(stat->state) : std::nullopt;
}

ThreadActivity thread_activity(int pid, int thread) {
  return parse_activity(read_small_proc_file(fmt::format("/proc/{}/task/{}/syscall", pid, thread)));
}

std::optional<ProcessUsage> process_usage(int pid) {
  const std::optional<Stat> stat = parse_stat(read_small_proc_file(process_folder(pid) + "/stat"));
  if (!stat) {
    return std::nullopt;
  }
  const auto ticks_per_s = static_cast<double>(::sysconf(_SC_CLK_TCK));
  return ProcessUsage{stat->state, static_cast<double>(stat->cpu_ticks) / ticks_per_s,
                      static_cast<double>(stat->children_cpu_ticks) / ticks_per_s,
                      parse_moved_bytes(read_small_proc_file(process_folder(pid) + "/io"))};
}

std::optional<std::int64_t> number_in_environment(int pid, const std::string& name) {
  for (const std::string& entry :
       split(read_file(process_folder(pid) + "/environ").value_or(""), std::string_view("\0", 1))) {
    if (entry.starts_with(name + '=')) {
      return parse_integer(entry.substr(name.size() + 1));
    }
  }
  return std::nullopt;
}

std::optional<unsigned> owner_of(int pid) {
  struct stat status{};
  return ::stat(process_folder(pid).c_str(), &status) == 0 ? std::optional(status.st_uid)
                                                           : std::nullopt;
}

std::optional<double> age_s(int pid) {
  const std::optional<Stat> stat = parse_stat(read_small_proc_file(process_folder(pid) + "/stat"));
  timespec now{};
  if (!stat || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) {
    return std::nullopt;
  }
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9 -
         static_cast<double>(stat->start_ticks + 1) / static_cast<double>(::sysconf(_SC_CLK_TCK));
}

bool shares_file_system(int pid) {
  return std::ranges::all_of(std::array{"/ns/mnt", "/root"}, [&](const std::string& part) {
    struct stat its{};
    struct stat ours{};
    return ::stat((process_folder(pid) + part).c_str(), &its) == 0 &&
           ::stat(("/proc/self" + part).c_str(), &ours) == 0 && its.st_dev == ours.st_dev &&
           its.st_ino == ours.st_ino;
  });
}

std::optional<int> ptrace_scope() {
  const std::string text = read_small_proc_file("/proc/sys/kernel/yama/ptrace_scope");
  return text.empty() ? std::nullopt : std::optional(text.front() - '0');
}

}  // namespace gpuscope::os
