#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

// Runs a program so that it changes nothing: it sees the disk as it is, and its writes go to a
// throwaway copy. This guards against accidents, and not against a program that means harm.
namespace gpuscope::tune {

// For one run. What the program wrote goes with this object.
class Sandbox {
 public:
  struct Options {
    std::filesystem::path output;  // Gets both of the program's streams. Its input is empty.
    std::vector<std::filesystem::path> shared_folders;            // Writes below these are real.
    std::map<std::filesystem::path, std::string> replaced_files;  // As the program finds them.
    bool has_network = false;
  };

  // Throws Error.
  explicit Sandbox(Options options);
  Sandbox(const Sandbox&) = delete;
  Sandbox(Sandbox&&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  Sandbox& operator=(Sandbox&&) = delete;
  ~Sandbox();

  // For os::Program's `before_exec`. It returns in a child, and the caller stays as its tracer.
  void enter() const;

  // Whether the program tried to reach a host or a server that was not its own. A name server
  // counts, so this is also true of programs that did well without, as torchrun does.
  bool refused_a_connection() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Throws UsageError, which says what would permit a sandbox, where this machine allows none.
void require_sandbox();

}  // namespace gpuscope::tune
