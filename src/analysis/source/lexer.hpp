#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Enough of Python and C++ to tell code from strings and comments. It accepts any text.
namespace gpuscope::analysis::source {

enum class Language : std::uint8_t { python, cpp };

enum class TokenKind : std::uint8_t { name, number, string, comment, symbol, newline };

struct Token {
  TokenKind kind = TokenKind::symbol;
  // A view of the lexed text. A string's and a comment's is without what opens and closes it.
  std::string_view text;
  int first_line = 1;
  int last_line = 1;
  int column = 0;
  int depth = 0;  // The brackets around it. A bracket is not within itself.

  bool is(std::string_view code) const {
    return (kind == TokenKind::name || kind == TokenKind::symbol) && text == code;
  }
};

// A newline is a token only where it ends a statement of Python, or a directive of C++.
std::vector<Token> tokens_of(std::string_view text, Language language);

std::vector<Token> without_comments(std::vector<Token> tokens);

constexpr bool is_small_letter(char letter) { return letter >= 'a' && letter <= 'z'; }
constexpr bool is_capital_letter(char letter) { return letter >= 'A' && letter <= 'Z'; }
constexpr bool is_letter(char letter) {
  return is_small_letter(letter) || is_capital_letter(letter);
}

}  // namespace gpuscope::analysis::source
