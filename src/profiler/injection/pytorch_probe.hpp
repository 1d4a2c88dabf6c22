#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace gpuscope::injection {

struct PyObject;

// Runs pytorch_probe.py within the program. Each call takes the GIL, so only a thread that holds no
// lock of the program's may make one. Failures throw std::runtime_error.
class PytorchProbe {
 public:
  enum class Answer : std::uint8_t { ready, no_pytorch, compiling };

  // The program's threads call these, and the first two without the GIL.
  struct Handlers {
    void (*give_way)();         // Before it starts a profiler of its own.
    void (*release_records)();  // Before what fails while PyTorch holds records.
    void (*before_kinetos_exit)(int status, void* unused);  // Within C's exit().
  };

  explicit PytorchProbe(const Handlers& handlers);

  // Has the functions that start PyTorch's profiler call `give_way`, if PyTorch is imported.
  void wrap_profiler();
  // Waits for the threads within that, and lets no more in. Call it without the GIL.
  static void end_wrapping();

  // Whether start() may be called.
  Answer check(bool is_for_capture = false);
  // Whether this release's callbacks are known.
  bool start();
  // PyTorch then runs at full speed, and keeps what it has recorded.
  void pause();

  // The JSON of these two is as docs/recording.md describes it.
  struct Description {
    std::string settings;
    // Each is a frame and what it stands for from the innermost, each ended by a NUL.
    std::vector<std::string> symbols;
  };
  Description describe(std::span<const std::string> frames);

  struct Findings {
    std::string operators;
    bool may_start_again = false;
  };
  // Of the operators around `launches_ns`, which are Unix times.
  Findings collect(std::int64_t origin_ns, std::span<const std::int64_t> launches_ns);

 private:
  std::string call(const char* function, const std::string& argument = "");
  static PyObject* load();

  bool has_called_ = false;
};

}  // namespace gpuscope::injection
