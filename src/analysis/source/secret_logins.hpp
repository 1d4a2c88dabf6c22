#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analysis/source/lexer.hpp"

// The passwords in commands and addresses, as in `curl -u me:word`, `mysql -pword`,
// `sshpass -p word` and `me:word@host`.
namespace gpuscope::analysis::source {

std::vector<std::string_view> logins_in(std::string_view line);

// Of commands whose words are several strings of one statement. `code` has no comments.
std::vector<std::string_view> logins_in(std::span<const Token> code);

}  // namespace gpuscope::analysis::source
