#include "base/os/brief_stop.hpp"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <thread>

#include "base/os/clock.hpp"
#include "base/os/other_process.hpp"

namespace gpuscope::os {

#ifdef __x86_64__

namespace {

// The status of the thread's stop; none if it has ended instead. It polls, because a main thread
// that ends before the others gives a blocking wait nothing to report. It has no deadline, because
// a thread that is let go before it has stopped could still see EINTR.
std::optional<int> await_trap(int pid, int thread) {
  constexpr double kEagerForS = 100e-6;
  const double start_s = monotonic_s();
  while (true) {
    siginfo_t event{};
    const int options = WSTOPPED | WEXITED | WNOHANG | WNOWAIT | __WALL;
    if (::waitid(P_PID, static_cast<id_t>(thread), &event, options) != 0) {
      return std::nullopt;
    }
    if (event.si_pid != 0) {
      return event.si_code == CLD_TRAPPED ? std::optional(event.si_status) : std::nullopt;
    }
    if (const double waited_s = monotonic_s() - start_s; waited_s > kEagerForS) {
      // After an exec by another thread, this id belongs to one that is not attached.
      if (has_ended(pid, thread) || ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) != 0) {
        return std::nullopt;
      }
      sleep_s(std::min(waited_s / 4, 1e-3));
    }
  }
}

// A running thread may have entered a call such as epoll_wait just as it was told to stop. With
// this code in place of EINTR the kernel repeats the call, unless a handler of a real signal runs.
void repeat_interrupted_call(int thread, user_regs_struct registers) {
  constexpr long kRestartUnlessHandled = -514;  // The kernel's ERESTARTNOHAND.
  const auto call = static_cast<long>(registers.orig_rax);
  const auto result = static_cast<long>(registers.rax);
  // close() has let go of its descriptor even when it fails.
  if (call >= 0 && call != SYS_close && result == -EINTR) {
    registers.rax = static_cast<std::uint64_t>(kRestartUnlessHandled);
    ::ptrace(PTRACE_SETREGS, thread, nullptr, &registers);
  }
}

// False if the thread is still attached, as one is that has been killed.
bool visit_seized(int pid, int thread, const StoppedThreadVisitor& visit) {
  ::ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr);
  const std::optional<int> status = await_trap(pid, thread);
  if (!status) {
    return false;
  }
  if (user_regs_struct r{}; ::ptrace(PTRACE_GETREGS, thread, nullptr, &r) == 0) {
    repeat_interrupted_call(thread, r);
    visit(thread, {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11,
                   r.r12, r.r13, r.r14, r.r15, r.rip});
  }
  // Without an event above it, the status is a signal that was on its way and has to go on.
  // A stop by job control is an event, and the kernel resumes that stop by itself.
  const long signal = *status > 0xFF ? 0 : *status;
  return ::ptrace(PTRACE_DETACH, thread, nullptr, signal) == 0;
}

}  // namespace

bool survives_a_stop(long system_call) {
  constexpr std::array kCalls{SYS_nanosleep, SYS_clock_nanosleep, SYS_futex, SYS_poll,
                              SYS_wait4,     SYS_waitid,          SYS_pause, SYS_restart_syscall};
  return std::ranges::count(kCalls, system_call) > 0;
}

bool is_cut_short_by_a_stop(long system_call) {
  constexpr std::array kCalls{SYS_write,    SYS_writev,   SYS_sendto, SYS_sendmsg,
                              SYS_sendfile, SYS_recvfrom, SYS_recvmsg};
  return std::ranges::count(kCalls, system_call) > 0;
}

std::optional<int> stop_briefly(int pid, std::span<const int> threads,
                                const StoppedThreadVisitor& visit) {
  std::optional<int> refusal;
  // A thread that dies while attached cannot be detached, and holds up its process's exit or exec.
  // But the kernel lets go of it when its tracer ends, so the tracer is a thread of its own.
  std::thread([&] {
    for (const int thread : threads) {
      if (::ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) != 0) {
        const int error = errno;
        refusal = error == ESRCH || has_ended(pid, thread) ? refusal : error;
      } else if (!visit_seized(pid, thread, visit)) {
        return;
      }
    }
  }).join();
  return refusal;
}

#else

bool survives_a_stop(long /*system_call*/) { return false; }

bool is_cut_short_by_a_stop(long /*system_call*/) { return true; }

std::optional<int> stop_briefly(int /*pid*/, std::span<const int> /*threads*/,
                                const StoppedThreadVisitor& /*visit*/) {
  return ENOSYS;
}

#endif

}  // namespace gpuscope::os
