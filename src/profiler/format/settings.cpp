#include "profiler/format/settings.hpp"

#include <array>
#include <charconv>
#include <ctime>

namespace gpuscope::recording {

std::string to_text(const Settings& settings) {
  std::string text;
  for (const std::int64_t number :
       {settings.origin_ns, settings.from_ns, settings.to_ns, std::int64_t{settings.full ? 1 : 0},
        settings.haste, std::int64_t{settings.shapes ? 1 : 0},
        static_cast<std::int64_t>(settings.start), std::int64_t{settings.follows_marks ? 1 : 0},
        static_cast<std::int64_t>(settings.file.size())}) {
    text += std::to_string(number) + ' ';
  }
  return text + settings.file + settings.cupti_folders;
}

std::optional<Settings> parse_settings(const std::string& text) {
  std::array<std::int64_t, 9> numbers{};
  const char* at = text.data();
  const char* const end = at + text.size();
  for (std::int64_t& number : numbers) {
    const auto [after, error] = std::from_chars(at, end, number);
    if (error != std::errc() || after == end) {
      return std::nullopt;
    }
    at = after + 1;
  }
  const auto [origin_ns, from_ns, to_ns, full, haste, shapes, start, follows_marks, file_bytes] =
      numbers;
  if (file_bytes < 0 || file_bytes > end - at) {
    return std::nullopt;
  }
  return Settings{{at, at + file_bytes},
                  origin_ns,
                  from_ns,
                  to_ns,
                  full != 0,
                  haste > 0 ? haste : 1,
                  shapes != 0,
                  static_cast<Start>(start),
                  follows_marks != 0,
                  {at + file_bytes, end}};
}

std::int64_t wall_clock_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  return std::int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

}  // namespace gpuscope::recording
