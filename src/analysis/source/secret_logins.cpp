#include "analysis/source/secret_logins.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

class LoginFinder {
 public:
  void read(std::string_view text) {
    while (!text.empty()) {
      const std::string_view word = text.substr(0, text.find_first_of(" \n\"'"));
      if (!word.empty() && word != ",") {
        read_word(word);
      }
      text.remove_prefix(std::min(text.size(), word.size() + 1));
    }
  }

  // It is the value of a flag before it, so the next string is not.
  void skip_variable() { last_ = {}; }

  void end_command() {
    last_ = {};
    takes_a_password_ = false;
  }

  std::vector<std::string_view> found() && { return std::move(found_); }

 private:
  void read_word(std::string_view word) {
    const std::size_t colon = word.find(':');
    const bool has_user = colon != std::string_view::npos && !contains_any(word, {"://"});
    if (has_user && word.find('@', colon) != std::string_view::npos && word.find('@') > colon) {
      found_.push_back(word.substr(0, word.rfind('@')));
    } else if ((has_user && (last_ == "-u" || last_ == "--user")) ||
               (takes_a_password_ && last_ == "-p")) {
      found_.push_back(word);
    } else if (has_user && word.starts_with("--user=")) {
      found_.push_back(word.substr(word.find('=') + 1));
    } else if ((has_user && word.starts_with("-u")) ||
               (takes_a_password_ && word.starts_with("-p"))) {
      found_.push_back(word.substr(2));
    }
    takes_a_password_ = takes_a_password_ || word == "login" ||
                        contains_any(word, {"mysql", "mariadb", "sshpass", "mongo"});
    last_ = word;
  }

  std::string_view last_;
  bool takes_a_password_ = false;
  std::vector<std::string_view> found_;
};

}  // namespace

std::vector<std::string_view> logins_in(std::string_view line) {
  LoginFinder finder;
  finder.read(line);
  return std::move(finder).found();
}

std::vector<std::string_view> logins_in(std::span<const Token> code) {
  LoginFinder finder;
  for (const Token& token : code) {
    if (token.kind == TokenKind::string || token.kind == TokenKind::number) {
      finder.read(token.text);
    } else if (token.kind == TokenKind::name) {
      finder.skip_variable();
    } else if (token.kind == TokenKind::newline || token.is(";")) {
      finder.end_command();
    }
  }
  return std::move(finder).found();
}

}  // namespace gpuscope::analysis::source
