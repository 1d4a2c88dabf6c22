#include "base/output/secrets.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <regex>
#include <span>

#include "base/os/program.hpp"
#include "base/output/secret_signs.hpp"
#include "base/text.hpp"

namespace gpuscope::output {
namespace {

bool is_among(std::string_view word, std::string_view list) {
  return std::ranges::count(split(list, " "), word) > 0;
}

std::string_view file_name_of(std::string_view path) { return path.substr(path.rfind('/') + 1); }

// Sizes, rates, seeds and lists of them. More than ten digits in a row are an identifier.
bool is_numbers(const std::string& text) {
  static const std::regex numbers(
      R"([-+]?([0-9]{1,10}(\.[0-9]{0,10})?|\.[0-9]{1,10})([eE][-+]?[0-9]{1,3})?(ms|[skmKMG%])?)");
  constexpr std::size_t kMostBytes = 40;
  const std::vector<std::string> pieces = split(text, ",x");
  return !pieces.empty() && text.size() <= kMostBytes &&
         std::ranges::all_of(pieces, [](const std::string& one) { return matches(one, numbers); });
}

bool is_variable(const std::string& name) {
  static const std::regex capitals("[A-Z_][A-Z0-9_]*");
  return matches(name, capitals);
}

bool is_performance_switch(std::string_view variable) {
  return is_among(variable,
                  "CUDA_VISIBLE_DEVICES CUDA_LAUNCH_BLOCKING CUDA_DEVICE_MAX_CONNECTIONS "
                  "OMP_NUM_THREADS MKL_NUM_THREADS NVIDIA_TF32_OVERRIDE "
                  "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE XLA_PYTHON_CLIENT_MEM_FRACTION");
}

bool is_python(std::string_view program) { return file_name_of(program).starts_with("python"); }

// The script or the module that Python is to run.
bool is_python_program(const std::vector<std::string>& words, std::size_t at) {
  static const std::regex module(R"([A-Za-z_]\w*(\.[A-Za-z_]\w*)*)");
  static const std::regex script(R"([\w ./+-]*\.py)");
  return (at > 0 && is_python(words[at - 1]) && matches(words[at], script)) ||
         (at > 1 && is_python(words[at - 2]) && words[at - 1] == "-m" &&
          matches(words[at], module));
}

// A short word right after a program or a script, and before any of their flags, as in
// `accelerate launch` and `python main.py fit`.
bool is_subcommand(const std::vector<std::string>& words, std::size_t at, bool in_script) {
  static const std::regex word("[a-z]{1,10}");
  static const std::regex path(R"([\w+-]*[./][\w./+-]*)");
  if (at == 0 || !matches(words[at], word)) {
    return false;
  }
  const bool follows_flag = std::ranges::any_of(
      std::span(words).first(at), [](const std::string& one) { return one.starts_with('-'); });
  return is_python_program(words, at - 1) ||
         (!in_script && !follows_flag && (at == 1 || matches(words[at - 1], path)));
}

// The words and operators of a shell's script, as they are written.
std::vector<std::string> shell_tokens(std::string_view script) {
  constexpr std::string_view kOperators = ";&|<>()\n";
  std::vector<std::string> tokens;
  bool was_operator = false;
  bool is_escaped = false;
  bool starts_token = true;
  char quote = 0;
  for (const char letter : script) {
    const bool is_plain = quote == 0 && !is_escaped;
    if (is_plain && (letter == ' ' || letter == '\t')) {
      starts_token = true;
      continue;
    }
    const bool is_operator = is_plain && kOperators.find(letter) != std::string_view::npos;
    if (std::exchange(was_operator, is_operator) != is_operator || starts_token) {
      tokens.emplace_back();
    }
    starts_token = false;
    tokens.back() += letter;
    if (!is_escaped && (letter == quote || (quote == 0 && (letter == '\'' || letter == '"')))) {
      quote = quote == 0 ? letter : '\0';
    }
    is_escaped = !is_escaped && letter == '\\' && quote != '\'';
  }
  return tokens;
}

class Masker {
 public:
  explicit Masker(Origin origin) : origin_(origin) {}

  MaskedCommand mask(const std::vector<std::string>& command) && {
    std::vector<std::string> words = mask_words(command, /*in_script=*/false);
    bool has_shell = false;
    for (std::size_t at = 1; at < command.size(); ++at) {
      static const std::regex script_flag("-[a-z]{0,3}c");
      has_shell = has_shell || is_shell(command[at - 1]);
      if (has_shell && matches(command[at - 1], script_flag)) {
        words[at] = fmt::to_string(
            fmt::join(mask_words(shell_tokens(command[at]), /*in_script=*/true), " "));
      }
    }
    return {std::move(words), std::move(hidden_), has_likely_secret_};
  }

 private:
  std::string hide(const std::string& text, bool is_likely_secret) {
    if (text.empty() || text == kMask) {
      return text;
    }
    hidden_.push_back(text);
    has_likely_secret_ = has_likely_secret_ || is_likely_secret || looks_like_a_key(text);
    return std::string(kMask);
  }

  bool is_file_or_program(const std::string& word) const {
    if (std::error_code failed; std::filesystem::exists(word, failed)) {
      return true;
    }
    try {
      os::find_program(word);
      return true;
    } catch (const os::CannotRun&) {
      static const std::regex file(
          R"([\w./+-]*\.(py|sh|cu|ya?ml|json|jsonl|toml|cfg|csv|txt|dat|pt|pth|ckpt|bin|onnx))"
          R"(|/(home|tmp|data|opt|usr|mnt|scratch)/[\w./+-]*|torchrun|python[0-9.]*)");
      return origin_ == Origin::stored && matches(word, file);
    }
  }

  std::string mask_value(const std::string& value) {
    static const std::regex scheme("[a-z][a-z0-9+]{0,15}");
    if (const std::size_t end = value.find("://"); end != std::string::npos) {
      return matches(value.substr(0, end), scheme)
                 ? value.substr(0, end + 3) + hide(value.substr(end + 3), has_credentials(value))
                 : hide(value, has_credentials(value));
    }
    const bool is_safe = is_numbers(value) || is_among(lower_case(value), "true false none") ||
                         is_file_or_program(value);
    return is_safe ? value : hide(value, false);
  }

  // A flag, a setting as in lr=0.1, a variable or a plain value.
  std::string mask_word(const std::string& word) {
    static const std::regex short_flag(
        "-[a-zA-Z]|-[a-oq-z][a-z]{1,2}|-[A-OQ-Za-oq-z][0-9]{1,3}|--?");
    if (matches(word, short_flag) || (word.starts_with("--") && is_name(word.substr(2)))) {
      return word;
    }
    const std::size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    // Base64 ends in such signs, and what comes before them is no name.
    if (word.find_first_not_of('=', equals) == std::string::npos ||
        !is_name(name.substr(std::min(name.size(), name.find_first_not_of('+'))))) {
      return mask_value(word);
    }
    const std::string value = word.substr(equals + 1);
    const bool is_private =
        names_a_secret(name) || (is_variable(name) && !is_performance_switch(name));
    return fmt::format("{}={}", name,
                       is_private ? hide(value, names_a_secret(name) || has_credentials(value))
                                  : mask_value(value));
  }

  // Whether the word is the value of a secret's flag, or of its name as in `--set db.password 123`.
  bool follows_secret_name(const std::vector<std::string>& words, std::size_t at,
                           bool in_script) const {
    const std::size_t name_at = at - (at > 1 && is_among(words[at - 1], "= :") ? 2 : 1);
    std::string name = words[name_at];
    if (name.starts_with('-') && name.find('=') == std::string::npos) {
      return names_a_secret(name) && !words[at].starts_with("--");
    }
    // Of `--set=db.password`, and not of `--password=abc`, which has its value.
    if (const std::size_t equals = name.find('=');
        name.starts_with('-') && equals != std::string::npos) {
      name = names_a_secret(name.substr(0, equals)) ? "" : name.substr(equals + 1);
    }
    const bool is_file = (name_at == 0 && !in_script) || is_python_program(words, name_at) ||
                         (contains_any(name, {".", "/"}) && is_file_or_program(name));
    return names_a_secret(name) && !contains_any(name, {"="}) && !is_file &&
           !words[at].starts_with('-') &&
           words[at].find_first_of("=;&|<>()\n") == std::string::npos;
  }

  std::vector<std::string> mask_words(const std::vector<std::string>& words, bool in_script) {
    static const std::regex syntax(R"([;&|<>()\n]+|cd|exec|export|set|source|time|\.)");
    std::vector<std::string> masked;
    for (std::size_t at = 0; at < words.size(); ++at) {
      const std::string& word = words[at];
      const bool is_program = (at == 0 && !in_script) || is_python_program(words, at) ||
                              is_subcommand(words, at, in_script);
      if (at > 0 && follows_secret_name(words, at, in_script)) {
        masked.push_back(hide(word, true));
      } else {
        masked.push_back(is_program || (in_script && matches(word, syntax)) ? word
                                                                            : mask_word(word));
      }
    }
    return masked;
  }

  Origin origin_;
  std::vector<std::string> hidden_;
  bool has_likely_secret_ = false;
};

}  // namespace

MaskedCommand mask_command(const std::vector<std::string>& command, Origin origin) {
  return Masker(origin).mask(command);
}

bool is_secret_variable(std::string_view name, std::string_view value) {
  constexpr std::size_t kShortestBytes = 6;
  // A path only says where the secret is. Python's images name their public signing key so.
  return has_credentials(value) || (names_a_secret(name) && value.size() >= kShortestBytes &&
                                    !value.starts_with('/') && name != "GPG_KEY");
}

bool is_shell(std::string_view program) {
  return is_among(file_name_of(program), "sh bash dash zsh ksh ash fish csh tcsh");
}

std::string shell_word(std::string_view word) {
  if (!word.empty() && word.find_first_of(" \t\n\"'\\$`&|;<>()*?[]{}#~!") == std::string::npos) {
    return std::string(word);
  }
  std::string inside;
  for (const char letter : word) {
    inside += letter == '\'' ? R"('\'')" : std::string(1, letter);
  }
  return fmt::format("'{}'", inside);
}

std::string shell_text(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), shell_word);
  return fmt::to_string(fmt::join(quoted, " "));
}

}  // namespace gpuscope::output
