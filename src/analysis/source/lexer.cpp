#include "analysis/source/lexer.hpp"

#include <algorithm>
#include <string>

#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

bool is_of_a_name(char letter) {
  return is_letter(letter) || is_digit(letter) || letter == '_' ||
         static_cast<unsigned char>(letter) >= 0x80;
}

class Lexer {
 public:
  Lexer(std::string_view text, Language language) : rest_(text), language_(language) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      step();
    }
    return std::move(tokens_);
  }

 private:
  bool is_python() const { return language_ == Language::python; }

  void step() {
    const char first = rest_.front();
    if (first == ' ') {
      skip(1);
    } else if (rest_.starts_with("\\\n")) {
      skip(2);
    } else if (first == '\n') {
      end_line();
    } else if (rest_.starts_with(is_python() ? "#" : "//")) {
      const std::size_t opening = is_python() ? 1 : 2;
      take(TokenKind::comment, opening, rest_.find('\n'), 0);
    } else if (!is_python() && rest_.starts_with("/*")) {
      take(TokenKind::comment, 2, rest_.find("*/", 2), 2);
    } else if (first == '"' || first == '\'') {
      take_string(0);
    } else if (is_of_a_name(first)) {
      take_word();
    } else {
      take_symbol();
    }
  }

  void end_line() {
    if (is_python() ? depth_ == 0 : in_directive_) {
      take(TokenKind::newline, 0, 1, 0);
    } else {
      skip(1);
    }
    in_directive_ = false;
  }

  void take_word() {
    const bool is_number = is_digit(rest_.front());
    const auto goes_on = [&](char letter) {
      return is_of_a_name(letter) ||
             (is_number && (letter == '.' || (letter == '\'' && !is_python())));
    };
    const auto end =
        static_cast<std::size_t>(std::ranges::find_if_not(rest_, goes_on) - rest_.begin());
    const std::string_view word = rest_.substr(0, end);
    const bool is_prefix =
        end <= 3 &&
        word.find_first_not_of(is_python() ? "rRbBuUfFtT" : "LuU8R") == std::string_view::npos &&
        (rest_.substr(end).starts_with('"') || rest_.substr(end).starts_with('\''));
    if (is_number || !is_prefix) {
      take(is_number ? TokenKind::number : TokenKind::name, 0, end, 0);
    } else if (!is_python() && word.ends_with('R')) {
      take_raw_string(end);
    } else {
      take_string(end);
    }
  }

  void take_raw_string(std::size_t prefix) {
    constexpr std::size_t kLongestDelimiter = 16;
    const std::size_t length = rest_.substr(prefix + 1, kLongestDelimiter + 1).find('(');
    if (length == std::string_view::npos) {
      take_string(prefix);
      return;
    }
    const std::string closing = ")" + std::string(rest_.substr(prefix + 1, length)) + '"';
    const std::size_t opening = prefix + length + 2;
    take(TokenKind::string, opening, rest_.find(closing, opening), closing.size());
  }

  // One that is not closed ends with its line, so that a stray quote does not swallow the file.
  void take_string(std::size_t prefix) {
    const std::string triple(3, rest_[prefix]);
    const bool is_long = is_python() && rest_.substr(prefix).starts_with(triple);
    const std::string_view quote = rest_.substr(prefix, is_long ? 3 : 1);
    std::size_t end = prefix + quote.size();
    while (end < rest_.size() && !rest_.substr(end).starts_with(quote)) {
      if (rest_[end] == '\n' && !is_long) {
        take(TokenKind::string, prefix + 1, end, 0);
        return;
      }
      end += rest_[end] == '\\' ? 2U : 1U;
    }
    take(TokenKind::string, prefix + quote.size(), end, quote.size());
  }

  void take_symbol() {
    const char first = rest_.front();
    const bool is_pair = (!is_python() && rest_.starts_with("::")) ||
                         (rest_.substr(1).starts_with('=') &&
                          std::string_view("=!:+<>").find(first) != std::string_view::npos);
    if (first == ')' || first == ']' || first == '}') {
      depth_ = std::max(0, depth_ - 1);
    }
    take(TokenKind::symbol, 0, is_pair ? 2 : 1, 0);
    if (first == '(' || first == '[' || first == '{') {
      ++depth_;
    }
    in_directive_ = in_directive_ || first == '#';
  }

  // The token's text lies from `begin` to `end`, and `closing` more bytes belong to it.
  void take(TokenKind kind, std::size_t begin, std::size_t end, std::size_t closing) {
    end = std::min(end, rest_.size());
    Token token{kind, rest_.substr(begin, end - begin), line_, line_, column_, depth_};
    skip(end + closing);
    token.last_line = kind == TokenKind::newline ? token.first_line : line_;
    tokens_.push_back(token);
  }

  void skip(std::size_t bytes) {
    const std::string_view skipped = rest_.substr(0, bytes);
    for (const char letter : skipped) {
      line_ += letter == '\n' ? 1 : 0;
      column_ = letter == '\n' ? 0 : column_ + 1;
    }
    rest_.remove_prefix(skipped.size());
  }

  std::string_view rest_;
  Language language_;
  std::vector<Token> tokens_;
  int line_ = 1;
  int column_ = 0;
  int depth_ = 0;
  bool in_directive_ = false;
};

}  // namespace

std::vector<Token> tokens_of(std::string_view text, Language language) {
  return Lexer(text, language).run();
}

std::vector<Token> without_comments(std::vector<Token> tokens) {
  std::erase_if(tokens, [](const Token& token) { return token.kind == TokenKind::comment; });
  return tokens;
}

}  // namespace gpuscope::analysis::source
