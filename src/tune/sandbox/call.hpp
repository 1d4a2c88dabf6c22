#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "tune/sandbox/registers.hpp"

namespace gpuscope::tune {

// Ends the handling of a system call, which then fails with this errno.
[[noreturn]] inline void fail_call(int error) {
  throw std::system_error(error, std::generic_category());
}

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// A system call that a traced thread is about to make. Its handler may edit the number and the
// arguments, or give a result in the kernel's place. Failures throw std::system_error.
struct Call {
  static constexpr std::size_t kScratchBytes = std::size_t{64} * 1024;

  int thread = 0;
  long number = 0;
  CallArguments arguments{};
  std::uint64_t scratch = 0;  // The thread's memory for new arguments.
  std::size_t scratch_used = 0;
  std::optional<long> result;
  std::function<void(long result)> on_exit;

  int integer(int index) const { return static_cast<int>(argument(index)); }
  std::uint64_t argument(int index) const { return arguments.at(static_cast<std::size_t>(index)); }
  void set_argument(int index, std::uint64_t value) {
    arguments.at(static_cast<std::size_t>(index)) = value;
  }

  // Copies the bytes and a null to the scratch memory, and gives their address.
  std::uint64_t push(std::string_view bytes);
};

std::string read_memory(int thread, std::uint64_t address, std::size_t size);
std::string read_path(int thread, std::uint64_t address);
void write_memory(int thread, std::uint64_t address, std::string_view bytes);

}  // namespace gpuscope::tune
