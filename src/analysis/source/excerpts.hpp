#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "analysis/diagnosis.hpp"
#include "analysis/source/source_code.hpp"
#include "base/maybe.hpp"

namespace gpuscope::analysis {

inline constexpr std::size_t kMostExcerpts = 30;
inline constexpr int kMostSourceLines = 1200;

// The bytes of a file that a capture names. A reason follows "Left out train.py: ".
using SourceReader = std::function<Maybe<std::string>(const std::string& file)>;

// The functions that the diagnosis points to, masked. `read` is asked only for files that are
// named as source, and once for each.
SourceCode excerpts_of(const Diagnosis& diagnosis, const SourceReader& read);

// For --no-source.
SourceCode withheld_source();

}  // namespace gpuscope::analysis
