#include "analysis/source/secret_text.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "analysis/source/lexer.hpp"
#include "analysis/source/secret_logins.hpp"
#include "analysis/source/secret_names.hpp"
#include "base/output/secret_signs.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

using Parts = std::vector<std::string_view>;

// The runs of letters, digits and `signs`.
Parts runs_in(std::string_view text, std::string_view signs) {
  const auto belongs = [&](char letter) {
    return is_letter(letter) || is_digit(letter) || signs.find(letter) != std::string_view::npos;
  };
  Parts runs;
  for (const auto* at = text.begin(); at != text.end();) {
    const auto* const first = std::find_if(at, text.end(), belongs);
    at = std::find_if_not(first, text.end(), belongs);
    if (first != at) {
      runs.emplace_back(first, at);
    }
  }
  return runs;
}

std::string_view up_to(std::string_view text, std::string_view ends) {
  return text.substr(0, text.find_first_of(ends));
}

std::string_view past(std::string_view text, std::string_view skipped) {
  return text.substr(std::min(text.size(), text.find_first_not_of(skipped)));
}

// As a service's keys begin, and unlike a name such as hf_hub_download.
bool has_key_prefix(std::string_view word) {
  constexpr auto kPrefixes = std::to_array<std::string_view>(
      {"hf_",  "sk-",         "sk_",    "pk_live_", "rk_live_", "ghp_", "gho_",     "ghu_", "ghs_",
       "ghr_", "github_pat_", "glpat-", "AKIA",     "ASIA",     "xox",  "xapp-",    "AIza", "ya29.",
       "eyJ",  "npm_",        "pypi-",  "nvapi-",   "gsk_",     "r8_",  "wandb_v1_"});
  constexpr std::size_t kShortestBytes = 6;
  constexpr std::size_t kLongestWordBytes = 15;
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
    if (!word.starts_with(prefix) || word.size() < prefix.size() + kShortestBytes) {
      return false;
    }
    const std::string_view rest = word.substr(prefix.size());
    const auto is_random = [&](std::string_view piece) {
      return piece.size() > kLongestWordBytes ||
             (piece.size() >= kShortestBytes && (std::ranges::any_of(piece, is_digit) ||
                                                 std::ranges::any_of(piece, is_capital_letter)));
    };
    // Only these also begin ordinary names.
    const bool is_common = prefix.size() <= 3 || prefix == "npm_" || prefix == "pypi-";
    return !is_common || (prefix == "xox" && rest[1] == '-') ||
           std::ranges::any_of(runs_in(rest, ""), is_random);
  });
}

// Of its letters, the share that start a new hump or change to or from a digit. In base64 that is
// 0.4, and in names half of that at the most.
double unevenness_of(std::string_view run) {
  int changes = 0;
  for (std::size_t at = 1; at < run.size(); ++at) {
    const char last = run[at - 1];
    const char next = run[at];
    if ((is_small_letter(last) && is_capital_letter(next)) || (is_letter(last) && is_digit(next)) ||
        (is_digit(last) && is_letter(next))) {
      ++changes;
    }
  }
  return changes / static_cast<double>(run.size());
}

bool is_long_hex(std::string_view run) {
  constexpr std::size_t kShortestBytes = 24;
  run.remove_prefix(run.starts_with("0x") ? 2 : 0);
  return run.size() >= kShortestBytes && std::ranges::any_of(run, is_digit) &&
         run.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
}

bool has_both_cases(std::string_view run) {
  return std::ranges::any_of(run, is_small_letter) && std::ranges::any_of(run, is_capital_letter);
}

bool is_encoded(std::string_view run) {
  constexpr std::size_t kShortestBytes = 20;
  constexpr std::size_t kLongestNameBytes = 39;
  if (run.size() < kShortestBytes) {
    return false;
  }
  const auto is_random = [&](std::string_view piece) {
    return is_long_hex(piece) ||
           (piece.size() >= kShortestBytes && !output::is_name(std::string(piece)) &&
            (piece.size() > kLongestNameBytes || unevenness_of(piece) >= 0.2));
  };
  return is_long_hex(run) || std::ranges::any_of(runs_in(run, ""), is_random) ||
         (has_both_cases(run) && unevenness_of(run) >= 0.25 &&
          output::looks_like_a_key(std::string(run)));
}

// The letters in humps that can be spoken, as those of "ImageNet" can.
std::size_t letters_in_words(std::string_view run) {
  std::size_t letters = 0;
  for (const auto* at = std::ranges::find_if(run, is_letter); at != run.end();) {
    const std::string_view hump(at, std::find_if_not(at + 1, run.end(), is_small_letter));
    const auto vowels = std::ranges::count_if(hump, [](char letter) {
      return std::string_view("aeiouAEIOU").find(letter) != std::string_view::npos;
    });
    if (hump.size() >= 3 && 5 * vowels >= std::ssize(hump)) {
      letters += hump.size();
    }
    at = std::find_if(hump.end(), run.end(), is_letter);
  }
  return letters;
}

// Its own signs may cut a key into pieces that are too short to judge, as a path's are. But a path
// is mostly words.
bool is_base64(std::string_view run) {
  constexpr std::size_t kShortestBytes = 32;
  if (run.size() < kShortestBytes) {
    return false;
  }
  std::size_t random_letters = 0;
  for (const std::string_view piece : runs_in(run, "")) {
    if (has_both_cases(piece) && output::looks_like_a_key(std::string(piece))) {
      random_letters += piece.size();
    }
  }
  // One odd name is much of a short path, which therefore takes more.
  const std::size_t margin = run.size() < 40 ? 10 : run.size() / 10;
  return random_letters > letters_in_words(run) + margin;
}

void find_keys(std::string_view line, Parts& found) {
  std::ranges::copy_if(runs_in(line, "_-."), std::back_inserter(found), has_key_prefix);
  std::ranges::copy_if(runs_in(line, "_-+/"), std::back_inserter(found), is_encoded);
  // The standard alphabet, and that for URLs.
  for (const std::string_view signs : {"+/", "-_"}) {
    std::ranges::copy_if(runs_in(line, signs), std::back_inserter(found), is_base64);
  }
}

void find_urls(std::string_view line, Parts& found) {
  for (std::size_t at = line.find("://"); at != std::string_view::npos; at = line.find("://")) {
    const std::string_view url = up_to(line.substr(at), " \"'");
    if (output::has_credentials(url) || contains_any(url, {"hooks.slack.com", "/webhooks/"})) {
      found.push_back(url.substr(3));
    }
    line.remove_prefix(at + url.size());
  }
}

// Of `name=value`, `"name": "value"`, `--name value` and "the name is value". `rest` follows the
// name. Empty if it is given nothing.
std::string_view value_after(std::string_view name, std::string_view rest) {
  std::string_view value = past(rest, "\\\"'] ");
  const bool is_flag = name.starts_with("--") && rest.starts_with(' ') && !value.starts_with('-');
  const bool has_sign = value.starts_with('=') || value.starts_with(':');
  if (!is_flag && !has_sign && !rest.starts_with(" is ")) {
    return {};
  }
  const Secrecy secrecy = secrecy_of(name);
  value = past(rest.substr(rest.starts_with(" is ") ? 3 : 0), has_sign ? "\\\"']" : "");
  value = past(value, "=: \\");
  if (secrecy == Secrecy::none || value.empty()) {
    return {};
  }
  if (value.front() == '"' || value.front() == '\'') {
    return up_to(value.substr(1), value.substr(0, 1));
  }
  const std::string_view word = up_to(value, " ;&\"'");
  if (is_flag || (rest.starts_with('=') && !rest.starts_with("= "))) {
    return word;
  }
  if (secrecy == Secrecy::likely && has_sign) {
    return value;
  }
  return is_unlike_a_word(word) || contains_any(lower_case(name), {"passw"}) ? word : "";
}

void find_named_values(std::string_view line, Parts& found) {
  for (const std::string_view name : runs_in(line, "_-")) {
    const std::string_view rest(name.end(), line.end());
    std::string_view value = value_after(name, rest);
    if (const std::string_view next = up_to(past(rest, " "), " \"'");
        rest.starts_with(' ') &&
        (name == "Bearer" || name == "bearer" || (name == "Basic" && is_unlike_a_word(next)))) {
      value = next;
    }
    // A format's field only stands for the secret.
    const bool is_placeholder =
        (value.starts_with('{') && value.ends_with('}') && value.find('}') == value.size() - 1) ||
        value == "%s";
    if (!value.empty() && !is_placeholder &&
        (!value.starts_with('{') || secrecy_of(name) == Secrecy::likely)) {
      found.push_back(value);
    }
  }
}

}  // namespace

std::vector<std::string_view> secrets_in_text(std::string_view text) {
  Parts found;
  while (!text.empty()) {
    const std::string_view line = up_to(text, "\n");
    find_keys(line, found);
    find_urls(line, found);
    std::ranges::copy(logins_in(line), std::back_inserter(found));
    find_named_values(line, found);
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return found;
}

}  // namespace gpuscope::analysis::source
