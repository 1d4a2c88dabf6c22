#include "base/output/secret_signs.hpp"

#include <algorithm>
#include <vector>

#include "base/snake_case.hpp"
#include "base/text.hpp"

namespace gpuscope::output {

bool matches(const std::string& word, const std::regex& pattern) {
  constexpr std::size_t kLongestBytes = 400;
  return word.size() <= kLongestBytes && std::regex_match(word, pattern);
}

bool is_name(const std::string& text) {
  static const std::regex piece(
      "([a-z]{1,24}|[A-Z]{1,24})?([A-Z][a-z]{2,16}){0,5}([0-9]{1,3}[a-zA-Z]{0,8})?");
  const std::vector<std::string> pieces = split(text, "-_.");
  return !pieces.empty() &&
         std::ranges::all_of(pieces, [](const std::string& one) { return matches(one, piece); });
}

bool names_a_secret(std::string_view name) {
  const std::string words = snake_case(name);
  // Not "max-tokens", "pin-memory" or "exit-code", and so by the last words or the ending.
  static const std::regex ending(
      "(.*(token|key|pwd)|(.*_)?(pw|pass|pin|[th]?otp|mfa|2fa|cvv|auth|pin_?(number|num|no)|"
      "pass_(word|phrase|code)|(pin|[th]?otp|mfa|2fa|auth|access|security|verification|recovery|"
      "backup|unlock|login|sms|activation|license)_?code))(_?[0-9]{1,2})?");
  return name == "-p" ||
         contains_any(words, {"secret", "passw", "passphrase", "passcode", "credential"}) ||
         matches(words, ending);
}

bool has_credentials(std::string_view text) {
  const std::size_t url = text.find("://");
  return url != std::string_view::npos && text.find_first_of("@?", url) != std::string_view::npos;
}

bool looks_like_a_key(const std::string& text) {
  constexpr std::size_t kShortestBytes = 8;
  return std::ranges::any_of(split(text, "/ =:,"), [](const std::string& piece) {
    return piece.size() >= kShortestBytes && !is_name(piece);
  });
}

}  // namespace gpuscope::output
