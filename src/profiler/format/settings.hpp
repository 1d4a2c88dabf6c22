#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace gpuscope::recording {

// How a recording begins. The list grows only at its end.
enum class Start : std::uint8_t {
  launched,  // With the program.
  attached,  // From outside, while it runs.
  block,     // By the program itself, which also ends it.
};

// What `gpuscope profile` tells the recorder in each process, as one text.
struct Settings {
  std::string file;
  std::int64_t origin_ns = 0;  // The program's start, on wall_clock_ns().
  std::int64_t from_ns = 0;    // The window, from then.
  std::int64_t to_ns = INT64_MAX;
  bool full = false;
  // Divides the bursts' sizes and distances, so that a test sees many of them.
  std::int64_t haste = 1;
  bool shapes = true;
  Start start = Start::launched;
  bool follows_marks = false;  // The window is from cudaProfilerStart to cudaProfilerStop.
  std::string cupti_folders;   // As GPUSCOPE_CUPTI_FOLDERS, for a program that did not inherit it.
};

inline constexpr std::string_view kFileName = "recording.gpuscope";
inline constexpr const char* kSettingsVariable = "GPUSCOPE_RECORDER";

std::string to_text(const Settings& settings);
std::optional<Settings> parse_settings(const std::string& text);

// The clock of every time in a recording.
std::int64_t wall_clock_ns();

}  // namespace gpuscope::recording
