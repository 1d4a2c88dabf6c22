#include "tune/sandbox/tracer.hpp"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <system_error>
#include <utility>

#include "base/os/descriptor.hpp"

namespace gpuscope::tune {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;
constexpr int kEventStop = 128;  // PTRACE_EVENT_STOP, which older headers lack.

// 0 once nothing is left to wait for.
int wait_for_thread(int& status) {
  int id = 0;
  while ((id = ::waitpid(-1, &status, __WALL)) < 0 && errno == EINTR) {
  }
  return id < 0 ? 0 : id;
}

}  // namespace

Tracer::Tracer(int child, Handler handler) : child_(child), handler_(std::move(handler)) {
  constexpr long kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD |
                            PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                            PTRACE_O_TRACEEXEC;
  if (::ptrace(PTRACE_SEIZE, child, nullptr, kOptions) != 0) {
    os::throw_errno();
  }
}

int Tracer::run() {
  int status = 0;
  while (const int id = wait_for_thread(status)) {
    if (WIFSTOPPED(status)) {
      try {
        on_stop(id, status);
      } catch (const std::system_error& error) {
        // Mostly it has just been killed. If not, its call must not go on unchecked.
        if (error.code() != std::errc::no_such_process) {
          ::kill(id, SIGKILL);
        }
      }
    } else {
      threads_.erase(id);
      if (id == child_) {
        break;
      }
    }
  }
  kill_all();
  return status;
}

void Tracer::kill_all() {
  for (const auto& [id, thread] : threads_) {
    ::kill(id, SIGKILL);
  }
  int status = 0;
  for (int id = wait_for_thread(status); id != 0; id = wait_for_thread(status)) {
    if (WIFSTOPPED(status)) {
      ::kill(id, SIGKILL);
    }
  }
}

void Tracer::on_stop(int id, int status) {
  Thread& thread = threads_[id];
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  long delivered = 0;
  if (event == PTRACE_EVENT_SECCOMP) {
    on_call(id, thread);
  } else if (signal == kCallStop) {
    on_call_exit(id, thread);
  } else if (event == PTRACE_EVENT_EXEC) {
    thread = {};
    // A thread that calls exec takes the number of its process.
    unsigned long former = 0;
    ::ptrace(PTRACE_GETEVENTMSG, id, nullptr, &former);
    if (std::cmp_not_equal(former, id)) {
      threads_.erase(static_cast<int>(former));
    }
  } else if (event == kEventStop && signal != SIGTRAP) {
    ::ptrace(PTRACE_LISTEN, id, nullptr, nullptr);  // It stays stopped until SIGCONT.
    return;
  } else if (event == 0) {
    delivered = signal;
  }
  ::ptrace(thread.on_entry ? PTRACE_SYSCALL : PTRACE_CONT, id, nullptr, delivered);
}

void Tracer::on_call(int id, Thread& thread) {
  const Registers registers(id);
  thread.has_entered = false;
  if (thread.scratch == 0) {
    // The room below the stack pointer would not do: a goroutine's stack has another next to it.
    registers.replace_call(SYS_mmap, {0, Call::kScratchBytes, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX, 0});
    thread.on_entry = registers;
    return;
  }
  Call call{id, registers.number(), registers.arguments(), thread.scratch};
  try {
    handler_(call);
  } catch (const std::system_error& error) {
    call.result = -error.code().value();
  }
  if (call.result) {
    registers.skip_call(*call.result);
  } else if (call.on_exit || call.arguments != registers.arguments()) {
    registers.replace_call(call.number, call.arguments);
    thread.on_entry = registers;
    thread.on_exit = std::move(call.on_exit);
  }
}

void Tracer::on_call_exit(int id, Thread& thread) {
  const long result = Registers(id).result();
  // gVisor may report a call's entry after its seccomp stop. No mmap ends with these values.
  stops_on_entry_ |= thread.scratch == 0 && (result == -ENOSYS || result == 0);
  if (!thread.on_entry || (stops_on_entry_ && !std::exchange(thread.has_entered, true))) {
    return;
  }
  const Registers on_entry = *thread.on_entry;
  thread.on_entry.reset();
  if (thread.scratch == 0 && result > 0) {
    thread.scratch = static_cast<std::uint64_t>(result);
    on_entry.repeat_call();
    return;
  }
  if (const auto on_exit = std::exchange(thread.on_exit, {})) {
    on_exit(result);
  }
  on_entry.finish_call(result);
}

}  // namespace gpuscope::tune
