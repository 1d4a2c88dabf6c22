#pragma once

#include <string>
#include <string_view>

#include "analysis/source/lexer.hpp"

namespace gpuscope::analysis::source {

// With a mask for anything that looks like a secret, and with every line where it was.
// docs/files.md has the rules. It takes a whole file: a part may begin within a string.
std::string masked(std::string_view text, Language language);

}  // namespace gpuscope::analysis::source
