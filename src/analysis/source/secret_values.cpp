#include "analysis/source/secret_values.hpp"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "analysis/source/secret_names.hpp"
#include "base/snake_case.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

bool logs_in(std::string_view function) {
  const std::string words = "_" + snake_case(function) + "_";
  return contains_any(words, {"_login_", "_log_in_", "_sign_in_", "_connect_", "_authenticate_"});
}

class ValueFinder {
 public:
  explicit ValueFinder(std::span<const Token> code) : code_(code) {}

  std::vector<std::string_view> run() && {
    for (std::size_t at = 0; at < code_.size(); ++at) {
      if (code_[at].kind == TokenKind::name) {
        follow_name(at);
      } else if (code_[at].kind == TokenKind::string) {
        follow_string(at);
      }
    }
    return std::move(found_);
  }

 private:
  static constexpr std::size_t kMostTargetTokens = 16;

  // False outside the code, as before its first token.
  bool is_at(std::size_t at, std::initializer_list<std::string_view> choices) const {
    return at < code_.size() &&
           std::ranges::any_of(choices, [&](std::string_view one) { return code_[at].is(one); });
  }

  bool is_at(std::size_t at, TokenKind kind) const {
    return at < code_.size() && code_[at].kind == kind;
  }

  void follow_name(std::size_t at) {
    const std::string_view name = code_[at].text;
    if (is_at(at + 1, {"(", "{"})) {
      take_value(at + 1, logs_in(name) ? Secrecy::likely : secrecy_of(name), Extent::brackets);
    } else if (is_at(at - 1, {"define"})) {
      take_value(at + 1, secrecy_of(name), Extent::statement);
    } else if (const std::size_t sign = past_rest_of_target(at); !is_at(sign, {"in"})) {
      follow_target(name, sign);
    } else if (secrecy_of(name) == Secrecy::likely) {
      // A loop over `key` or `token` is too common to be a sign.
      take_value(sign + 1, Secrecy::likely, Extent::operand);
    }
  }

  // Of `(password, user) = ...`, `for password, user in ...`, `char key[32] = ...` and
  // `secrets["db"] = ...`.
  std::size_t past_rest_of_target(std::size_t name) const {
    std::size_t at = name + 1;
    if (is_at(at, {"["}) && is_at(at + 1, {"]"})) {
      return at + 2;
    }
    if (is_at(at, {"["}) && is_at(at + 2, {"]"})) {
      return at + 3;
    }
    if (!is_at(at, {",", ")", "]"}) || is_argument(name)) {
      return at;
    }
    while (at < name + kMostTargetTokens && !is_at(at, {"in"}) &&
           (is_at(at, TokenKind::name) || is_at(at, {",", ".", "*", "(", ")", "[", "]"}))) {
      ++at;
    }
    // Not a later keyword argument's sign.
    const bool is_assigned =
        is_at(at, {"="}) && (code_[at].depth == 0 || is_at(at - 1, {")", "]"}));
    return is_assigned || is_at(at, {"in"}) ? at : name + 1;
  }

  // Of a call or a subscript, as in `table[key] = ...`.
  bool is_argument(std::size_t name) const {
    for (std::size_t back = 1; back <= std::min(name, kMostTargetTokens); ++back) {
      const std::size_t at = name - back;
      if (is_at(at, {"for"})) {
        return false;
      }
      if (code_[at].depth < code_[name].depth) {
        return follows_operand(at) && !is_at(at - 1, {"for", "auto", "tie"});
      }
    }
    return code_[name].depth > 0;
  }

  void follow_target(std::string_view name, std::size_t sign) {
    if (is_at(sign, {"==", "!="})) {
      take_value(sign + 1, secrecy_of(name), Extent::operand);
    } else if (is_at(sign, {"=", ":=", "+=", ":"})) {
      take_value(sign + 1, secrecy_of(name),
                 code_[sign].depth == 0 ? Extent::statement : Extent::argument);
    }
  }

  void follow_string(std::size_t at) {
    const std::string_view name = code_[at].text;
    if (is_at(at + 1, {")"}) && is_at(at + 2, {"or"})) {
      take_value(at + 3, secrecy_of(name), Extent::argument);
    } else if (!is_at(at + 1, {","})) {
      follow_target(name, at + (is_at(at + 1, {"]"}) ? 2 : 1));
    } else if (const Secrecy secrecy = secrecy_of(name); secrecy != Secrecy::none) {
      follow_arguments(at, secrecy);
    }
  }

  // Of `getenv("HF_TOKEN", "...")` and `add_argument("--token", default="...")`.
  void follow_arguments(std::size_t name, Secrecy secrecy) {
    if (!is_at(name + 3, {"="})) {
      const bool is_flag = code_[name].text.starts_with('-');
      const bool is_called =
          is_at(name - 1, {"("}) && is_at(name - 2, {"getenv", "get", "setenv", "setdefault"});
      take_value(name + 2, secrecy, is_flag || is_called ? Extent::argument : Extent::operand);
    }
    const int depth = code_[name].depth;
    for (std::size_t at = name; at < code_.size() && depth > 0 && code_[at].depth >= depth; ++at) {
      if (is_at(at, {"default", "value"}) && is_at(at + 1, {"="})) {
        take_value(at + 2, secrecy, Extent::argument);
      }
    }
  }

  enum class Extent : std::uint8_t {
    statement,
    argument,
    operand,   // As an argument, but not known to be the name's own value.
    brackets,  // From an opening one.
  };

  void take_value(std::size_t first, Secrecy secrecy, Extent extent) {
    if (secrecy == Secrecy::none || first >= code_.size() || is_at(first, {")", "]", "}"})) {
      return;
    }
    const int depth = code_[first].depth;
    int calls_depth = -1;  // Of the outermost call or subscript that is open.
    for (std::size_t at = first; at < code_.size() && !ends_value(at, first, extent); ++at) {
      calls_depth = code_[at].depth <= calls_depth ? -1 : calls_depth;
      if (calls_depth < 0 && is_at(at, {"(", "["}) && follows_operand(at)) {
        calls_depth = code_[at].depth;
      }
      const bool is_own = calls_depth < 0 && (extent != Extent::operand || at == first);
      if (is_secret(at, secrecy, is_own && extent != Extent::operand,
                    is_own && code_[at].depth == depth)) {
        found_.push_back(code_[at].text);
      }
    }
  }

  bool follows_operand(std::size_t at) const {
    return is_at(at - 1, TokenKind::name) || is_at(at - 1, {")", "]"});
  }

  bool ends_value(std::size_t at, std::size_t first, Extent extent) const {
    const int depth = code_[first].depth;
    if (code_[at].depth != depth) {
      return code_[at].depth < depth;
    }
    if (extent == Extent::brackets) {
      return at > first;
    }
    return is_at(at, TokenKind::newline) || is_at(at, {";"}) ||
           (extent != Extent::statement && is_at(at, {","})) ||
           (extent == Extent::operand && is_at(at, {":", "and", "or", "&", "|"}));
  }

  // `is_given`: as it is, and not to a function. `is_outermost`: and within no brackets.
  bool is_secret(std::size_t at, Secrecy secrecy, bool is_given, bool is_outermost) const {
    const std::string_view text = code_[at].text;
    if (is_at(at, TokenKind::number)) {
      // Sizes and seeds are shorter.
      const bool is_named = is_outermost && (is_given || secrecy == Secrecy::likely);
      return text.size() >= (is_named ? 3U : 6U) && !contains_any(text, {"."});
    }
    if (!is_at(at, TokenKind::string) || is_looked_up(at)) {
      return false;
    }
    return secrecy == Secrecy::likely || is_given || is_default_of_variable(at) ||
           is_unlike_a_word(text);
  }

  bool is_default_of_variable(std::size_t at) const {
    return is_at(at - 1, {","}) && is_at(at - 3, {"("}) &&
           (is_at(at - 4, {"getenv"}) || is_at(at - 6, {"environ"}));
  }

  // It says where the secret is, as in `os.environ["HF_TOKEN"]`.
  bool is_looked_up(std::size_t at) const {
    return (is_at(at - 1, {"["}) && follows_operand(at - 1) &&
            !is_at(at - 2, {"in", "or", "else"})) ||
           (is_at(at - 1, {"("}) && is_at(at - 2, {"getenv", "get", "pop"}));
  }

  std::span<const Token> code_;
  std::vector<std::string_view> found_;
};

}  // namespace

std::vector<std::string_view> secret_values_in(std::span<const Token> code) {
  return ValueFinder(code).run();
}

}  // namespace gpuscope::analysis::source
