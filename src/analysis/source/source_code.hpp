#pragma once

#include <optional>
#include <string>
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

// As much of the program as a page shows.
struct SourceCode {
  std::vector<SourceExcerpt>
      excerpts;                       // None overlap, and the first holds the main finding's line.
  std::optional<std::string> remark;  // Sentences on what is left out, and how to get it.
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
