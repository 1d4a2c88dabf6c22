#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analysis/source/lexer.hpp"

namespace gpuscope::analysis::source {

// The strings and numbers that the code gives to a secret's name, or to a call that logs in.
// `code` has no comments.
std::vector<std::string_view> secret_values_in(std::span<const Token> code);

}  // namespace gpuscope::analysis::source
