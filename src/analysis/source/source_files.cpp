#include "analysis/source/source_files.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <vector>

#include "base/text.hpp"

namespace gpuscope::analysis {

std::optional<source::Language> language_of(std::string_view file) {
  constexpr auto kCppEndings = std::to_array<std::string_view>(
      {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp", ".hxx", ".hip", ".inl"});
  if (file.ends_with(".py")) {
    return source::Language::python;
  }
  if (std::ranges::any_of(kCppEndings, [&](std::string_view one) { return file.ends_with(one); })) {
    return source::Language::cpp;
  }
  return std::nullopt;
}

std::optional<os::DatedContents> read_source_file(const std::filesystem::path& file) {
  // Anything larger was generated, or is data.
  constexpr std::size_t kLargestBytes = std::size_t{1} << 20U;
  std::error_code failed;
  const std::filesystem::path target = std::filesystem::canonical(file, failed);
  if (failed || !language_of(file.native()) || !language_of(target.native())) {
    return std::nullopt;
  }
  return os::read_regular_file(target, kLargestBytes);
}

Maybe<std::string> find_source_under(const std::filesystem::path& folder,
                                     const std::string& captured) {
  namespace fs = std::filesystem;
  constexpr std::size_t kMostParts = 64;
  // A capture may come from Windows.
  std::vector<std::string> parts = split(captured, "/\\");
  parts.erase(parts.begin(), std::ranges::find(parts | std::views::reverse, "..").base());
  std::error_code failed;
  const fs::path top = fs::canonical(folder, failed);
  const bool can_look = !failed && captured.find('\0') == std::string::npos;
  for (std::size_t first = parts.size() - std::min(parts.size(), kMostParts);
       can_look && first < parts.size(); ++first) {
    fs::path file = top;
    for (std::size_t at = first; at < parts.size(); ++at) {
      file /= parts[at];
    }
    file = fs::canonical(file, failed);
    if (failed || std::ranges::mismatch(top, file).in1 != top.end()) {
      continue;
    }
    if (std::optional<os::DatedContents> contents = read_source_file(file)) {
      return std::move(contents->bytes);
    }
    return Missing{"unreadable, or over 1 MiB"};
  }
  return Missing{"not found in the folder of --source"};
}

}  // namespace gpuscope::analysis
