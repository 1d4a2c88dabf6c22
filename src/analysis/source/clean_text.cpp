#include "analysis/source/clean_text.hpp"

#include "base/text.hpp"

namespace gpuscope::analysis::source {

std::string clean_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::size_t kTabColumns = 4;
  bytes.remove_prefix(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  std::string text;
  std::size_t line_start = 0;
  for (char last = 0; const char letter : bytes) {
    if (letter == '\t') {
      text.append(kTabColumns - (text.size() - line_start) % kTabColumns, ' ');
    } else if (letter == '\r' || (letter == '\n' && last != '\r')) {
      text += '\n';
      line_start = text.size();
    } else if (letter != '\n' && letter != '\f') {
      text += letter;
    }
    last = letter;
  }
  return text;
}

std::string shown_line(std::string_view line) {
  constexpr std::size_t kLongestBytes = 200;
  const std::string text = printable(line.substr(0, line.find_last_not_of(' ') + 1));
  // shortened() counts its ellipsis as one byte, and it has three.
  return text.size() <= kLongestBytes ? text : shortened(text, kLongestBytes - 2);
}

}  // namespace gpuscope::analysis::source
