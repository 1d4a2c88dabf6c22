#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/launcher.hpp"
#include "base/os/program.hpp"
#include "profiler/launcher/hang_notice.hpp"

namespace gpuscope::launcher {

// A program to run, and which part of it to record into which folder.
struct Job {
  std::vector<std::string> command;
  std::filesystem::path folder;
  std::int64_t delay_ns = 0;
  std::optional<std::int64_t> duration_ns;
  bool full = false;
  bool stops = false;  // The program is ended with the window.
  os::Program::Options program;
  std::optional<os::Rank> rank;
  bool shapes = true;
  bool follows_marks = false;  // In place of a delay and a duration.
  OnHangNotice on_hang_notice = [](const HangNotice& /*notice*/) {};
  // If given, it is asked again and again. No process of the program outlives its "yes", or the
  // first of them.
  std::function<bool()> is_done;
  // If given, it is told each name that the recording gains, such as a frame's.
  std::function<void(std::string_view name)> on_name;
};

struct Captured {
  std::vector<std::filesystem::path> files;  // For trace::load.
  std::vector<std::string> warnings;
  std::optional<os::Ending> ending;  // For a capture that does not hold it.
  bool is_update = false;
};

class UtilizationLog;

// Ends the log, if there is one, and adds its file and its warnings.
void add_log(std::optional<UtilizationLog>& log, const std::filesystem::path& folder,
             Captured& captured);

// Called as soon as the capture is complete. If the program runs on, it is called again with an
// update once that has ended. It must not throw.
using OnCaptured = std::function<void(const Captured&)>;

// Each runs the program to its end. They throw only before it has started.
os::Ending record(const Job& job, const OnCaptured& on_captured);
os::Ending record_with_nsys(const Job& job, const OnCaptured& on_captured);

// Throws UsageError where Nsight Systems is not installed.
std::filesystem::path require_nsys();

}  // namespace gpuscope::launcher
