#include "base/os/remote_call.hpp"

#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstring>
#include <ctime>
#include <vector>

#include "base/os/brief_stop.hpp"
#include "base/os/files.hpp"
#include "base/os/other_process.hpp"
#include "base/text.hpp"

namespace gpuscope::os {

#ifdef __x86_64__

namespace {

// What rt_sigreturn restores the thread from. The function returns to the first word.
struct SignalFrame {
  std::uint64_t alignment = 0;
  std::uintptr_t return_address = 0;
  ucontext_t context{};
  alignas(64) user_fpregs_struct floating_point{};
};

constexpr std::array kLongWaits{SYS_poll, SYS_futex, SYS_clock_nanosleep, SYS_wait4, SYS_waitid};

bool is_short_sleep(int pid, std::uintptr_t address) {
  timespec length{.tv_sec = 1};
  const MemoryPiece piece{address, &length, sizeof length};
  read_memory(pid, {&piece, 1});
  return length.tv_sec == 0;
}

// A thread in such a call is not within malloc or the loader, whose locks use another kind of
// futex. And the call can be made again from its start, with no deadline moved by over a second.
bool sleeps_safely(int pid, const user_regs_struct& r) {
  // The kernel's codes for a call that it is going to repeat.
  if (const auto result = static_cast<long>(r.rax); result < -516 || result > -512) {
    return false;
  }
  switch (static_cast<long>(r.orig_rax)) {
    case SYS_poll:
      return static_cast<int>(r.rdx) <= 1000;
    case SYS_futex:
      return (static_cast<int>(r.rsi) & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET;
    case SYS_clock_nanosleep:
      return r.rsi == TIMER_ABSTIME || is_short_sleep(pid, r.rdx);
    case SYS_wait4:
    case SYS_waitid:
      return true;
    default:
      return false;
  }
}

void save_registers(const user_regs_struct& r, ucontext_t& context) {
  constexpr std::uint64_t kLengthOfSyscall = 2;
  // In the order of REG_R8 to REG_CSGSFS.
  const std::array<std::uint64_t, REG_CSGSFS + 1> registers{r.r8,
                                                            r.r9,
                                                            r.r10,
                                                            r.r11,
                                                            r.r12,
                                                            r.r13,
                                                            r.r14,
                                                            r.r15,
                                                            r.rdi,
                                                            r.rsi,
                                                            r.rbp,
                                                            r.rbx,
                                                            r.rdx,
                                                            r.orig_rax,
                                                            r.rcx,
                                                            r.rsp,
                                                            r.rip - kLengthOfSyscall,
                                                            r.eflags,
                                                            r.cs | r.ss << 48U};
  std::memcpy(&context.uc_mcontext.gregs, registers.data(), sizeof registers);
  constexpr unsigned kRestoresStackSegment = 6;
  context.uc_flags = kRestoresStackSegment;
  // The kernel passes over invalid flags, and so leaves the stack for signals as it is.
  context.uc_stack.ss_flags = SS_ONSTACK | SS_DISABLE;
}

// The loader takes some tens of kilobytes.
bool has_stack_room(int pid, std::uintptr_t top) {
  constexpr std::uintptr_t kRoomBytes = 128 << 10;
  std::vector<char> room(kRoomBytes);
  const MemoryPiece piece{top - kRoomBytes, room.data(), kRoomBytes};
  return read_memory(pid, {&piece, 1}) == 1;
}

// NOLINTBEGIN(performance-no-int-to-ptr): these addresses are another process's.
bool divert(int pid, int thread, RemoteCall call) {
  constexpr std::uintptr_t kRedZoneBytes = 128;
  user_regs_struct r{};
  SignalFrame frame{.return_address = call.signal_return};
  if (::ptrace(PTRACE_GETREGS, thread, nullptr, &r) != 0 || !sleeps_safely(pid, r) ||
      !has_stack_room(pid, r.rsp) ||
      ::ptrace(PTRACE_GETFPREGS, thread, nullptr, &frame.floating_point) != 0 ||
      ::ptrace(PTRACE_GETSIGMASK, thread, sizeof(std::uint64_t), &frame.context.uc_sigmask) != 0) {
    return false;
  }
  const std::uintptr_t text_at = r.rsp - kRedZoneBytes - call.text.size() - 1;
  const std::uintptr_t frame_at =
      (text_at - sizeof frame) / alignof(SignalFrame) * alignof(SignalFrame);
  save_registers(r, frame.context);
  // With no mark of a larger area, SSE's state is restored. No wider one lives across a call.
  std::ranges::fill(frame.floating_point.padding, 0);
  frame.context.uc_mcontext.fpregs =
      reinterpret_cast<fpregset_t>(frame_at + offsetof(SignalFrame, floating_point));
  const std::array<iovec, 2> ours{
      {{&frame, sizeof frame}, {call.text.data(), call.text.size() + 1}}};
  const std::array<iovec, 2> theirs{{{reinterpret_cast<void*>(frame_at), ours[0].iov_len},
                                     {reinterpret_cast<void*>(text_at), ours[1].iov_len}}};
  if (::process_vm_writev(pid, ours.data(), 2, theirs.data(), 2, 0) !=
      static_cast<ssize_t>(ours[0].iov_len + ours[1].iov_len)) {
    return false;
  }
  r.rip = call.function;
  r.rdi = text_at;
  r.rsi = call.number;
  r.rsp = frame_at + offsetof(SignalFrame, return_address);
  r.rax = 0;
  r.orig_rax = ~0ULL;  // The kernel then has no call to repeat.
  return ::ptrace(PTRACE_SETREGS, thread, nullptr, &r) == 0;
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace

std::optional<int> call_in_process(int pid, const RemoteCall& call) {
  // A return that no call has made would end a process that has a shadow stack.
  if (contains_any(read_file(process_folder(pid) + "/status").value_or(""),
                   {"x86_Thread_features:\tshstk"})) {
    return ENOTSUP;
  }
  // The main thread comes last, as a signal is meant to cut its sleep short.
  std::vector<int> threads = threads_of(pid);
  std::ranges::stable_partition(threads, [&](int thread) { return thread != pid; });
  for (const int thread : threads) {
    // A stop would cut some other calls short.
    const std::optional<BlockedThread> blocked = thread_activity(pid, thread).blocked;
    if (!blocked || std::ranges::count(kLongWaits, blocked->system_call) == 0) {
      continue;
    }
    bool is_diverted = false;
    const std::optional<int> refusal =
        stop_briefly(pid, {&thread, 1}, [&](int /*thread*/, const Registers& /*registers*/) {
          is_diverted = divert(pid, thread, call);
        });
    if (is_diverted || refusal) {
      return is_diverted ? std::nullopt : refusal;
    }
  }
  // To see what a thread does takes the same right as to stop it.
  return refusal_to_read(pid).value_or(EAGAIN);
}

#else

std::optional<int> call_in_process(int /*pid*/, const RemoteCall& /*call*/) { return ENOTSUP; }

#endif

}  // namespace gpuscope::os
