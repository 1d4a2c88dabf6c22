#pragma once

#include <regex>
#include <string>
#include <string_view>

// What gives a secret away, in a command line and in source code alike.
namespace gpuscope::output {

// std::regex recurses for each letter, so a long word must not reach it. None is worth keeping.
bool matches(const std::string& word, const std::regex& pattern);

// Words as programmers name things. A key's letters and digits alternate more, or run on.
bool is_name(const std::string& text);

// Whether a flag, a setting or a variable of this name is likely to hold a secret, even if that is
// a number.
bool names_a_secret(std::string_view name);

// Whether it has a URL with a user or a query.
bool has_credentials(std::string_view text);

// Unlike a name, a path or a phrase.
bool looks_like_a_key(const std::string& text);

}  // namespace gpuscope::output
