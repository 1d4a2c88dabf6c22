#include "analysis/lines/shown_frames.hpp"

#include <algorithm>

#include "analysis/lines/sites.hpp"
#include "analysis/lines/user_code.hpp"

namespace gpuscope::analysis {

std::vector<ShownFrame> shown_frames(const trace::Timeline& timeline, trace::FrameId stack) {
  constexpr std::size_t kMostOfTheFramework = 4;
  std::vector<ShownFrame> shown;
  std::size_t of_framework = 0;
  for (int depth = 0; stack != 0 && depth < kMostFramesOfASite;
       stack = timeline.frames[stack].caller, ++depth) {
    const trace::Frame& frame = timeline.frames[stack];
    const std::string_view file =
        std::string_view(timeline.names[frame.file]).substr(0, kLongestNameBytes);
    const bool has_line = frame.kind == trace::FrameKind::source;
    const bool is_users = has_line && is_user_file(file, timeline.profiler != trace::Profiler::xla);
    const bool is_framework = !is_users && (!has_line || is_framework_file(file));
    const std::string& function = timeline.names[frame.function];
    const bool is_wrapper =
        !is_users && (function.starts_with("wrap") || function == "inner" ||
                      function.ends_with("_call_impl") || function.starts_with("decorate_"));
    if (frame.kind != trace::FrameKind::module && !is_wrapper &&
        (!is_framework || of_framework == shown.size())) {
      shown.push_back({stack, is_users, is_framework});
      of_framework += is_framework ? 1 : 0;
    }
  }
  // What the program called says more than where that led, but for the very last frame.
  if (of_framework > kMostOfTheFramework) {
    shown.erase(shown.begin() + 1, shown.begin() + static_cast<std::ptrdiff_t>(
                                                       of_framework - kMostOfTheFramework + 1));
  }
  std::ranges::reverse(shown);
  return shown;
}

}  // namespace gpuscope::analysis
