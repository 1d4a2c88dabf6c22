#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>

namespace gpuscope::tune {

using CallArguments = std::array<std::uint64_t, 6>;

// The name of this processor's ABI in a seccomp filter.
std::uint32_t audit_architecture();

// Of a thread that is stopped in a system call. Failures throw std::system_error.
class Registers {
 public:
  explicit Registers(int thread);

  // On entry.
  long number() const;
  CallArguments arguments() const;
  void replace_call(long number, const CallArguments& arguments) const;
  void skip_call(long result) const;

  // On exit.
  long result() const;

  // On exit, with the registers from the entry, which compilers expect to find unchanged.
  void finish_call(long result) const;
  void repeat_call() const;

 private:
  void store(user_regs_struct values) const;

  int thread_;
  user_regs_struct values_{};
};

}  // namespace gpuscope::tune
