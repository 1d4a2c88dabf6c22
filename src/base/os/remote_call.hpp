#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpuscope::os {

// function(text, number), in another process.
struct RemoteCall {
  std::uintptr_t function = 0;
  std::string text;
  std::uint64_t number = 0;
  std::uintptr_t signal_return = 0;  // Of code there that makes the system call rt_sigreturn.
};

// The bytes of such code, which glibc has for its signal handlers to return through.
inline constexpr std::string_view kSignalReturnCode{"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9};

// Has a thread that is asleep make the call as if it were a signal's handler, and then sleep on. It
// does not wait for that. One change of the thread's registers sets it all going, so the process
// comes to no harm whenever this one is killed.
//
// Gives EAGAIN if no thread sleeps where that is safe, or the error with which the system refuses.
std::optional<int> call_in_process(int pid, const RemoteCall& call);

}  // namespace gpuscope::os
