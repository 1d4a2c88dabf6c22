#include "analysis/source/masking.hpp"

#include <algorithm>
#include <vector>

#include "analysis/source/secret_logins.hpp"
#include "analysis/source/secret_text.hpp"
#include "analysis/source/secret_values.hpp"
#include "base/output/secrets.hpp"

namespace gpuscope::analysis::source {
namespace {

// A key's block may be spread over many strings or comments.
std::vector<std::string_view> pem_blocks_in(std::string_view text,
                                            const std::vector<Token>& tokens) {
  std::vector<std::string_view> parts;
  const char* block_end = text.data();
  for (const Token& token : tokens) {
    if (token.kind != TokenKind::string && token.kind != TokenKind::comment) {
      continue;
    }
    const std::size_t begin = token.text.find("-----BEGIN");
    if (token.text.data() < block_end) {
      parts.push_back(token.text);
    } else if (begin != std::string_view::npos) {
      parts.push_back(token.text.substr(begin));
    }
    if (begin != std::string_view::npos) {
      const std::string_view rest(token.text.begin() + begin, text.end());
      const std::size_t end = rest.find("-----END");
      block_end = rest.data() + (end == std::string_view::npos ? 0 : end + 1);
    }
  }
  return parts;
}

}  // namespace

std::string masked(std::string_view text, Language language) {
  std::vector<bool> is_hidden(text.size());
  const auto hide = [&](const std::vector<std::string_view>& parts) {
    for (const std::string_view part : parts) {
      std::fill_n(is_hidden.begin() + (part.data() - text.data()), part.size(), true);
    }
  };
  const auto hide_in_code = [&](const std::vector<Token>& code) {
    hide(secret_values_in(code));
    hide(logins_in(code));
  };
  const std::vector<Token> tokens = tokens_of(text, language);
  hide_in_code(without_comments(tokens));
  hide(pem_blocks_in(text, tokens));
  for (const Token& token : tokens) {
    const bool is_text = token.kind == TokenKind::string || token.kind == TokenKind::comment;
    if (is_text ||
        (token.kind == TokenKind::number && token.text.find('.') == std::string_view::npos)) {
      hide(secrets_in_text(token.text));
    }
    // It may be code that is switched off, or an example of use.
    if (is_text) {
      hide_in_code(without_comments(tokens_of(token.text, language)));
    }
  }

  std::string shown;
  bool is_in_mask = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool is_kept = !is_hidden[at] || text[at] == '\n' || (text[at] == ' ' && !is_in_mask);
    if (is_kept) {
      shown += text[at];
    } else if (!is_in_mask) {
      shown += output::kMask;
    }
    is_in_mask = !is_kept;
  }
  return shown;
}

}  // namespace gpuscope::analysis::source
