#include "analysis/source/clean_text.hpp"

#include <simdutf.h>

#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

std::string as_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const simdutf::result checked = simdutf::validate_utf8_with_errors(bytes.data(), bytes.size());
    text += bytes.substr(0, checked.count);
    bytes.remove_prefix(checked.count);
    if (!bytes.empty()) {
      const auto byte = static_cast<unsigned char>(bytes.front());
      text += static_cast<char>(0xc0U | (byte >> 6U));
      text += static_cast<char>(0x80U | (byte & 0x3fU));
      bytes.remove_prefix(1);
    }
  }
  return text;
}

}  // namespace

std::string clean_text(std::string_view bytes) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::size_t kTabColumns = 4;
  bytes.remove_prefix(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  std::string text;
  std::size_t line_start = 0;
  for (char last = 0; const char letter : as_utf8(bytes)) {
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
