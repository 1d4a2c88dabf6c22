#include "tune/failure.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <fstream>
#include <ranges>

#include "analysis/diagnosis.hpp"
#include "base/text.hpp"

namespace gpuscope::tune {
namespace {

// Of the last line that reads "torch.OutOfMemoryError: …", also after torchrun's "[rank0]: ".
std::optional<std::string> exception_in(const std::string& output) {
  const std::vector<std::string> lines = split(output, "\r\n");
  for (std::string_view line : std::views::reverse(lines)) {
    if (line.starts_with("[rank")) {
      line = trimmed(line.substr(line.find(':') + 1));
    }
    const std::string_view type = line.substr(0, line.find(':'));
    const auto is_of_a_name = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '.' || letter == '_';
    };
    if (std::ranges::all_of(type, is_of_a_name) &&
        (type.ends_with("Error") || type.ends_with("Exception"))) {
      return std::string(type);
    }
  }
  return std::nullopt;
}

}  // namespace

std::string tail_of(const std::filesystem::path& file) {
  constexpr std::streamoff kTailBytes = 16 << 10;
  std::ifstream stream(file, std::ios::binary | std::ios::ate);
  stream.seekg(std::max<std::streamoff>(0, stream.tellg() - kTailBytes));
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string failure_of(const os::Ending& ending, const std::string& last_output) {
  const std::optional<std::string> exception = exception_in(last_output);
  if (contains_any(lower_case(last_output), {"out of memory", "memoryerror"})) {
    return "ran out of memory";
  }
  if (exception && ending.signal == 0) {
    return fmt::format("crashed with {}", *exception);
  }
  return (ending.signal == 0 ? analysis::Program{.status = ending.status}
                             : analysis::Program{.signal = ending.signal})
      .ending_text();
}

}  // namespace gpuscope::tune
