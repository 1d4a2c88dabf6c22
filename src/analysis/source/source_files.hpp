#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/source/lexer.hpp"
#include "base/maybe.hpp"
#include "base/os/files.hpp"

// Which files are read as source.
namespace gpuscope::analysis {

// By its extension. Nothing for a file that is not source.
std::optional<source::Language> language_of(std::string_view file);

// Only a regular file of modest size, which is named as source wherever links lead.
std::optional<os::DatedContents> read_source_file(const std::filesystem::path& file);

// The text of the file under `folder` that has the longest ending of the path `captured`. Nothing
// outside the folder is read. A reason is as excerpts_of() wants it.
Maybe<std::string> find_source_under(const std::filesystem::path& folder,
                                     const std::string& captured);

}  // namespace gpuscope::analysis
