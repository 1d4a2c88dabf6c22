#pragma once

#include <CLI/CLI.hpp>

#include <functional>

namespace gpuscope::cli {

inline constexpr int kExitDone = 0;
inline constexpr int kExitCheckFailed = 1;
inline constexpr int kExitBadUsage = 2;
inline constexpr int kExitBySignal = 128;  // Plus its number.

// Runs a command with the arguments that were parsed, and gives the exit status.
using Run = std::function<int()>;

// Each declares its flags on `command`.
Run declare_bench(CLI::App& command);
// `program` is read when the command runs.
Run declare_profile(CLI::App& command, const std::vector<std::string>& program);
Run declare_tune(CLI::App& command, const std::vector<std::string>& program);
Run declare_analyze(CLI::App& command);
Run declare_report(CLI::App& command);
Run declare_compare(CLI::App& command);
Run declare_info(CLI::App& command);
Run declare_completion(CLI::App& command);

}  // namespace gpuscope::cli
