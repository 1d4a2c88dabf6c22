#include "tune/sandbox/processes.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <tuple>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "tune/sandbox/filter.hpp"

namespace gpuscope::tune {
namespace {

// A signal handler has no other way to these.
std::atomic<int> traced_child;   // NOLINT(*-avoid-non-const-global-variables)
std::atomic<int> tracer_parent;  // NOLINT(*-avoid-non-const-global-variables)

constexpr int kParentEnded = SIGVTALRM;

void pass_signal_on(int signal) {
  const int error = errno;
  if (signal != kParentEnded) {
    ::kill(traced_child, signal);
  } else if (::getppid() != tracer_parent) {  // It also comes when only a thread has ended.
    ::kill(traced_child, SIGKILL);
  }
  errno = error;
}

void watch_signals(int parent, int child) {
  tracer_parent = parent;
  traced_child = child;
  struct sigaction action{};
  action.sa_handler = pass_signal_on;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU,
                           SIGPWR, kParentEnded}) {
    ::sigaction(signal, &action, nullptr);
  }
  for (int signal = SIGRTMIN; signal <= SIGRTMAX; ++signal) {
    ::sigaction(signal, &action, nullptr);
  }
  std::ignore = std::signal(SIGCHLD, SIG_DFL);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  sigset_t none{};
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::prctl(PR_SET_PDEATHSIG, kParentEnded);
  pass_signal_on(kParentEnded);
}

// Those beyond the three streams.
std::vector<int> further_descriptors() {
  std::vector<int> numbers;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const auto number = parse_integer(entry.path().filename().string()).value_or(0);
    if (number > STDERR_FILENO) {
      numbers.push_back(static_cast<int>(number));
    }
  }
  return numbers;
}

void set_streams(int output) {
  // A copy beyond the streams, since it might have got the number of a closed one.
  const os::Descriptor writable(::fcntl(output, F_DUPFD_CLOEXEC, 3));
  ::dup2(writable.get(), STDOUT_FILENO);
  ::dup2(writable.get(), STDERR_FILENO);
  ::close(STDIN_FILENO);
  if (::open("/dev/null", O_RDONLY) != STDIN_FILENO) {
    os::throw_errno();
  }
}

[[noreturn]] void end_with_status(int status) {
  if (WIFSIGNALED(status)) {
    ::prctl(PR_SET_DUMPABLE, 0);
    std::ignore = std::signal(WTERMSIG(status), SIG_DFL);
    ::kill(::getpid(), WTERMSIG(status));
  }
  ::_exit(WEXITSTATUS(status));
}

}  // namespace

void fork_traced(int parent, int output, const Tracer::Handler& handler,
                 const std::function<void()>& on_orphaned) {
  set_streams(output);
  // Outside its parent's group, the tracer outlives a kill of that group and can clean up.
  ::setsid();
  const rlimit no_core{};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::array<int, 2> go_ahead{};
  const int child = ::pipe2(go_ahead.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) {
    os::throw_errno();
  }
  if (child == 0) {
    ::close(go_ahead[1]);
    if (char word = 0; ::read(go_ahead[0], &word, 1) != 1) {
      ::_exit(1);
    }
    ::setsid();
    // Any of them might be of a real file that is open for writing.
    for (const int number : further_descriptors()) {
      ::fcntl(number, F_SETFD, FD_CLOEXEC);
    }
    install_seccomp_filter();
    return;
  }
  ::prctl(PR_SET_NAME, "sandbox-tracer");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::umask(S_IRWXG | S_IRWXO);
  Tracer tracer(child, handler);
  watch_signals(parent, child);
  std::ignore = ::write(go_ahead[1], "", 1);
  for (const int number : further_descriptors()) {
    ::close(number);
  }
  const int status = tracer.run();
  if (::getppid() != parent) {
    on_orphaned();
  }
  end_with_status(status);
}

}  // namespace gpuscope::tune
