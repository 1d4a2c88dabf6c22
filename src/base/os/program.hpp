#pragma once

#include <csignal>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/descriptor.hpp"

namespace gpuscope::os {

// How a program ended: with a status, or by a signal.
struct Ending {
  int status = 0;
  int signal = 0;
};

class CannotRun : public std::system_error {
 public:
  explicit CannotRun(int error) : std::system_error(error, std::generic_category()) {}
};

// Changes to an environment. One without a value is unset.
using Variables = std::map<std::string, std::optional<std::string>>;

// As a shell would find it. Throws CannotRun.
std::filesystem::path find_program(const std::string& name);

// `process` and all below it, parents first.
std::vector<int> process_tree(int process);

// The user's program, run as if this process were not in between: it has the same streams, process
// group and signal dispositions, and gets each signal once, whichever of the two it is sent to.
// Start it before any thread that takes signals.
class Program {
 public:
  struct Options {
    Variables variables;
    bool output_to_errors = false;
    bool passes_signals_on = true;      // Otherwise they stay this process's own.
    std::function<void()> before_exec;  // Called in the child. It must not throw.
  };

  // Throws CannotRun.
  Program(std::vector<std::string> command, const Options& options);
  // Leaves the program as it is.
  ~Program();
  Program(const Program&) = delete;
  Program(Program&&) = delete;
  Program& operator=(const Program&) = delete;
  Program& operator=(Program&&) = delete;

  // It and all that it has started, orphans included, as far as they still run. Parents come first.
  std::vector<int> processes() const;

  // Passes signals on for up to this long. Gives the ending once there is one.
  std::optional<Ending> wait(double most_s);

  // Ends all of its processes at once, and waits until they have gone.
  void kill();

  // How many of those signals asked it to end, as Ctrl-C and a scheduler do.
  int interrupts() const { return interrupts_; }

 private:
  void start_witness();
  void reap_orphans() const;
  bool went_to_whole_group(int signal) const;

  sigset_t watched_{};
  sigset_t mask_before_{};
  std::vector<int> others_;  // This process, and those below it that are not the program's.
  int id_ = 0;
  int witness_ = 0;
  int interrupts_ = 0;
  Descriptor to_witness_;
  std::optional<Ending> ending_;
};

// Ends this process in the same way. A shell tells Ctrl-C from an exit with 130, and stops its
// loop.
[[noreturn]] void end_by_signal(int signal);

}  // namespace gpuscope::os
