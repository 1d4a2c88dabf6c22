#include "base/os/program.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <set>

#include "base/os/clock.hpp"
#include "base/os/files.hpp"
#include "base/os/line_socket.hpp"
#include "base/os/proc_files.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"

namespace gpuscope::os {
namespace {

constexpr std::array kPassedOn{SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGXCPU, SIGPWR};

std::vector<std::string> environment_with(const Variables& changed) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changed.contains(text.substr(0, text.find('=')))) {
      entries.push_back(text);
    }
  }
  for (const auto& [name, value] : changed) {
    if (value) {
      entries.push_back(fmt::format("{}={}", name, *value));
    }
  }
  return entries;
}

// The signal, or 0 if none of `signals` came in time.
int take_signal(const sigset_t& signals, double most_s) {
  const auto total_ns = std::llround(std::max(0.0, most_s) * 1e9);
  const timespec timeout{total_ns / 1'000'000'000, total_ns % 1'000'000'000};
  return std::max(0, ::sigtimedwait(&signals, nullptr, &timeout));
}

pid_t forked() {
  const pid_t id = ::fork();
  if (id < 0) {
    throw_errno();
  }
  return id;
}

}  // namespace

std::vector<int> process_tree(int process) {
  // /proc/PID/task/TID/children is optional in a kernel, so the parents are read instead.
  std::multimap<int, int> children;
  std::error_code ignored;
  for (std::filesystem::directory_iterator entry("/proc", ignored);
       !ignored && entry != std::filesystem::directory_iterator(); entry.increment(ignored)) {
    if (const auto id = parse_integer(entry->path().filename().string())) {
      const std::optional<Stat> stat = parse_stat(read_file(entry->path() / "stat").value_or(""));
      if (stat && stat->state != 'Z') {
        children.emplace(stat->parent, *id);
      }
    }
  }
  std::vector<int> tree{process};
  for (std::size_t at = 0; at < tree.size(); ++at) {
    while (const auto child = children.extract(tree[at])) {
      tree.push_back(child.mapped());
    }
  }
  return tree;
}

std::filesystem::path find_program(const std::string& name) {
  const char* const path = std::getenv("PATH");
  const bool is_searched = name.find('/') == std::string::npos;
  std::string folders =
      is_searched ? fmt::format("{}:", path == nullptr ? "/bin:/usr/bin" : path) : ":";
  int error = ENOENT;
  // An empty entry is the current folder.
  for (; !folders.empty(); folders.erase(0, folders.find(':') + 1)) {
    std::filesystem::path file = std::filesystem::path(folders.substr(0, folders.find(':'))) / name;
    if (std::error_code ignored; !name.empty() && std::filesystem::exists(file, ignored)) {
      if (!std::filesystem::is_directory(file, ignored) && ::access(file.c_str(), X_OK) == 0) {
        return file;
      }
      error = EACCES;
    }
  }
  throw CannotRun(error);
}

Program::Program(std::vector<std::string> command, const Options& options) {
  const std::filesystem::path file = find_program(command.front());
  std::vector<std::string> environment = environment_with(options.variables);
  const std::vector<char*> arguments = c_strings(command);
  const std::vector<char*> variables = c_strings(environment);
  ::sigemptyset(&watched_);
  ::sigaddset(&watched_, SIGCHLD);
  if (options.passes_signals_on) {
    for (const int signal : kPassedOn) {
      ::sigaddset(&watched_, signal);
    }
    for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
      ::sigaddset(&watched_, signal);
    }
  }
  // Orphans then stay below this process, where they can be found and read.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::pthread_sigmask(SIG_BLOCK, &watched_, &mask_before_);
  // While it is ignored, a child leaves no status.
  const auto on_child = std::signal(SIGCHLD, SIG_DFL);
  start_witness();
  others_ = process_tree(::getpid());

  auto [ours, its] = socket_pair();
  id_ = forked();
  if (id_ == 0) {
    std::ignore = std::signal(SIGCHLD, on_child);
    restore_closed_pipes();
    if (options.output_to_errors) {
      ::dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
    if (options.before_exec) {
      options.before_exec();
    }
    ::execve(file.c_str(), arguments.data(), variables.data());
    const int error = errno;
    std::ignore = ::write(its.get(), &error, sizeof error);
    ::_exit(1);
  }
  its = Descriptor();
  if (int error = 0; ::read(ours.get(), &error, sizeof error) > 0) {
    ::waitpid(id_, nullptr, 0);
    throw CannotRun(error);
  }
}

Program::~Program() {
  to_witness_ = Descriptor();
  ::waitpid(witness_, nullptr, 0);
  ::prctl(PR_SET_CHILD_SUBREAPER, 0);
  // A signal that came as the program ended was meant for the program.
  while (take_signal(watched_, 0) != 0) {
  }
  ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

// Nothing in a signal says whether it was sent to this process or to its group, where the program
// has it too. An idle member of the group gets only the second kind.
void Program::start_witness() {
  auto [ours, its] = socket_pair();
  const std::size_t command_bytes = read_file("/proc/self/cmdline").value_or("").size();
  witness_ = forked();
  if (witness_ == 0) {
    // Under our name, `pkill gpuscope` would reach it and pass for a signal to the group.
    ::prctl(PR_SET_NAME, "signal-witness");
    std::memset(program_invocation_name, 0, command_bytes);
    // It must not keep the streams open for their readers.
    for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, ours.get()}) {
      if (number != its.get()) {
        ::close(number);
      }
    }
    for (char signal = 0; ::read(its.get(), &signal, 1) == 1;) {
      sigset_t one{};
      ::sigemptyset(&one);
      ::sigaddset(&one, signal);
      const char answer = take_signal(one, 0.02) != 0 ? 1 : 0;
      std::ignore = ::write(its.get(), &answer, 1);
    }
    ::_exit(0);
  }
  to_witness_ = std::move(ours);
}

bool Program::went_to_whole_group(int signal) const {
  auto word = static_cast<char>(signal);
  return ::send(to_witness_.get(), &word, 1, MSG_NOSIGNAL) == 1 &&
         ::read(to_witness_.get(), &word, 1) == 1 && word == 1;
}

void Program::reap_orphans() const {
  for (siginfo_t info{}; ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
                         info.si_pid != 0 && info.si_pid != id_;
       info = {}) {
    ::waitpid(info.si_pid, nullptr, WNOHANG | __WALL);
  }
}

std::vector<int> Program::processes() const {
  std::vector<int> tree = process_tree(::getpid());
  std::erase_if(tree, [&](int process) { return std::ranges::count(others_, process) > 0; });
  return tree;
}

void Program::kill() {
  // One that hangs in a driver may never end.
  constexpr double kMostWaitS = 30;
  const double deadline_s = monotonic_s() + kMostWaitS;
  std::set<int> left;
  for (bool is_first = true; is_first || (!left.empty() && monotonic_s() < deadline_s);
       is_first = false) {
    for (const int process : processes()) {
      ::kill(process, SIGKILL);
      left.insert(process);
    }
    wait(0);
    reap_orphans();
    // It is listed no more once its first thread has ended, and holds the GPU until its last has.
    std::erase_if(left, [](int process) { return ::kill(process, 0) != 0; });
    sleep_s(left.empty() ? 0 : 0.005);
  }
}

std::optional<Ending> Program::wait(double most_s) {
  const double deadline_s = monotonic_s() + most_s;
  while (!ending_) {
    siginfo_t info{};
    if (::waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG) != 0) {
      throw_errno();
    }
    if (info.si_pid != 0 && info.si_code != CLD_TRAPPED) {
      ending_ = info.si_code == CLD_EXITED ? Ending{info.si_status} : Ending{0, info.si_status};
      break;
    }
    reap_orphans();
    const int signal = take_signal(watched_, deadline_s - monotonic_s());
    if (signal == 0) {
      break;
    }
    interrupts_ += signal == SIGINT || signal == SIGTERM || signal == SIGHUP ? 1 : 0;
    // A program may have left the group, as one that calls setsid() has.
    if (signal != SIGCHLD && (!went_to_whole_group(signal) || ::getpgid(id_) != ::getpgrp())) {
      ::kill(id_, signal);
    }
  }
  return ending_;
}

void end_by_signal(int signal) {
  std::ignore = std::fflush(nullptr);
  // The core that matters is the program's.
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::ignore = std::signal(signal, SIG_DFL);
  std::ignore = std::raise(signal);
  std::_Exit(128 + signal);
}

}  // namespace gpuscope::os
