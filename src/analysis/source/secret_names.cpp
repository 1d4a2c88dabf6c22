#include "analysis/source/secret_names.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/output/secret_signs.hpp"
#include "base/snake_case.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::source {

Secrecy secrecy_of(std::string_view name) {
  constexpr std::size_t kLongestBytes = 80;
  if (name.size() > kLongestBytes || contains_any(name, {" ", "\n", "/", "="})) {
    return Secrecy::none;
  }
  const std::string words = snake_case(name);
  if (contains_any(words, {"api_key", "apikey", "access_key", "private_key", "api_token",
                           "auth_token", "access_token", "hf_token", "authorization", "bearer",
                           "cookie", "webhook", "connection_string"}) ||
      std::ranges::any_of(std::array{"dsn", "pat", "cred", "creds"}, [&](const std::string& last) {
        return ("_" + words).ends_with("_" + last) && (last != "pat" || name != "pat");
      })) {
    return Secrecy::likely;
  }
  if (!output::names_a_secret(words)) {
    return Secrecy::none;
  }
  static const std::regex of_a_tokenizer(
      "(.*_)?(pad|eos|bos|unk|sep|cls|mask|eot|start|end|stop|special|image|next|last|first|new|"
      "per)_token");
  static const std::regex of_a_model(
      "token|pin|(.*_)?(forward|backward|first|second)_pass|"
      "((.*_)?(sort|cache|dict|label|input|text|image|metric|past|rng|prng|sub|new|old)_?)?key");
  if (output::matches(words, of_a_tokenizer)) {
    return Secrecy::none;
  }
  return output::matches(words, of_a_model) ? Secrecy::possible : Secrecy::likely;
}

bool is_unlike_a_word(std::string_view value) {
  constexpr std::size_t kShortestBytes = 6;
  return !contains_any(value, {" ", "{", "cuda:"}) &&
         (output::looks_like_a_key(std::string(value)) ||
          (value.size() >= kShortestBytes && is_digit(value.back())));
}

}  // namespace gpuscope::analysis::source
