#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace gpuscope::analysis {

// Lines that follow each other in one of the user's functions, with their secrets masked.
struct SourceExcerpt {
  std::string file;  // As the capture names it.
  std::string function;
  int first_line = 1;
  std::vector<std::string> lines;
};

// Begins the remark of source that was read after the run. Stored pages are known by it.
constexpr std::string_view kLaterSourceCaveat =
    "The source is from --source, and its lines are right only if it has not changed since the "
    "run.";

// As much of the program as a page shows.
struct SourceCode {
  std::vector<SourceExcerpt>
      excerpts;                       // None overlap, and the first holds the main finding's line.
  std::optional<std::string> remark;  // Sentences on what is left out, and how to get it.

  bool may_have_changed() const { return remark && remark->starts_with(kLaterSourceCaveat); }
};

void fields(const auto& io, Is<SourceExcerpt> auto& excerpt) {
  io("file", excerpt.file);
  io("function", excerpt.function);
  io("first_line", excerpt.first_line);
  io("lines", excerpt.lines);
}

void fields(const auto& io, Is<SourceCode> auto& source) {
  io("excerpts", source.excerpts);
  io("remark", source.remark);
}

}  // namespace gpuscope::analysis
