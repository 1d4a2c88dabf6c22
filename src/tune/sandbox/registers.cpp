#include "tune/sandbox/registers.hpp"

#include <elf.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>

#include "base/os/descriptor.hpp"

namespace gpuscope::tune {
namespace {

template <class Values>
void transfer_registers(__ptrace_request request, int thread, long set, Values& values) {
  iovec place{&values, sizeof values};
  if (::ptrace(request, thread, set, &place) != 0) {
    os::throw_errno();
  }
}

}  // namespace

Registers::Registers(int thread) : thread_(thread) {
  transfer_registers(PTRACE_GETREGSET, thread_, NT_PRSTATUS, values_);
}

void Registers::store(user_regs_struct values) const {
  transfer_registers(PTRACE_SETREGSET, thread_, NT_PRSTATUS, values);
}

#ifdef __x86_64__

std::uint32_t audit_architecture() { return AUDIT_ARCH_X86_64; }

long Registers::number() const { return static_cast<long>(values_.orig_rax); }

CallArguments Registers::arguments() const {
  return {values_.rdi, values_.rsi, values_.rdx, values_.r10, values_.r8, values_.r9};
}

void Registers::replace_call(long number, const CallArguments& arguments) const {
  user_regs_struct values = values_;
  values.orig_rax = static_cast<std::uint64_t>(number);
  values.rdi = arguments[0];
  values.rsi = arguments[1];
  values.rdx = arguments[2];
  values.r10 = arguments[3];
  values.r8 = arguments[4];
  values.r9 = arguments[5];
  store(values);
}

void Registers::skip_call(long result) const {
  user_regs_struct values = values_;
  values.orig_rax = UINT64_MAX;
  values.rax = static_cast<std::uint64_t>(result);
  store(values);
}

long Registers::result() const { return static_cast<long>(values_.rax); }

void Registers::finish_call(long result) const {
  user_regs_struct values = values_;
  values.rax = static_cast<std::uint64_t>(result);
  store(values);
}

void Registers::repeat_call() const {
  user_regs_struct values = values_;
  values.rax = values.orig_rax;
  values.rip -= 2;  // The length of `syscall`.
  store(values);
}

#elif defined(__aarch64__)

std::uint32_t audit_architecture() { return AUDIT_ARCH_AARCH64; }

long Registers::number() const { return static_cast<long>(values_.regs[8]); }

CallArguments Registers::arguments() const {
  CallArguments arguments{};
  std::copy_n(values_.regs, arguments.size(), arguments.begin());
  return arguments;
}

void Registers::replace_call(long number, const CallArguments& arguments) const {
  user_regs_struct values = values_;
  std::ranges::copy(arguments, values.regs);
  store(values);
  auto word = static_cast<int>(number);
  transfer_registers(PTRACE_SETREGSET, thread_, NT_ARM_SYSTEM_CALL, word);
}

void Registers::skip_call(long result) const {
  CallArguments with_result = arguments();
  with_result[0] = static_cast<std::uint64_t>(result);
  replace_call(-1, with_result);
}

long Registers::result() const { return static_cast<long>(values_.regs[0]); }

void Registers::finish_call(long result) const {
  user_regs_struct values = values_;
  values.regs[0] = static_cast<std::uint64_t>(result);
  store(values);
}

void Registers::repeat_call() const {
  user_regs_struct values = values_;
  values.pc -= 4;  // The length of `svc`.
  store(values);
}

#else
#error "The sandbox knows the registers of x86-64 and AArch64 only."
#endif

}  // namespace gpuscope::tune
