#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/registers.hpp"

namespace gpuscope::tune {

// Traces a child and all that it starts, and hands over each call that their filter stops.
class Tracer {
 public:
  // A call fails with the errno of a std::system_error from this.
  using Handler = std::function<void(Call& call)>;

  // Throws std::system_error.
  Tracer(int child, Handler handler);

  // Until the child ends. Then it kills the others, and gives the child's status from wait().
  int run();

 private:
  struct Thread {
    std::uint64_t scratch = 0;
    std::optional<Registers> on_entry;  // Of a call whose exit is awaited.
    std::function<void(long result)> on_exit;
    bool has_entered = false;
  };

  void on_stop(int id, int status);
  void on_call(int id, Thread& thread);
  void on_call_exit(int id, Thread& thread);
  void kill_all();

  int child_;
  Handler handler_;
  std::unordered_map<int, Thread> threads_;
  bool stops_on_entry_ = false;
};

}  // namespace gpuscope::tune
