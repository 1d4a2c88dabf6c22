#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

// Stops another process's threads for a moment, in a way that it does not notice. It needs
// kCanStopThreads.
namespace gpuscope::os {

// By DWARF's numbers for x86-64.
using Registers = std::array<std::uint64_t, 17>;
inline constexpr int kStackPointer = 7;
inline constexpr int kInstructionPointer = 16;

// Whether a thread that is blocked in this call carries on with it after a stop, deadline and all.
bool survives_a_stop(long system_call);

// Whether a stop can make this call return early with only a part of its data.
bool is_cut_short_by_a_stop(long system_call);

using StoppedThreadVisitor = std::function<void(int thread, const Registers& registers)>;

// Stops each thread in turn while `visit` runs, which is on another thread of this process and must
// not throw. Takes no exit status. This process gets a SIGCHLD for each stop. Returns the error if
// the system refuses.
std::optional<int> stop_briefly(int pid, std::span<const int> threads,
                                const StoppedThreadVisitor& visit);

}  // namespace gpuscope::os
