#include <algorithm>
#include <vector>

#include "analysis/source/scopes.hpp"

namespace gpuscope::analysis::source {
namespace {

std::vector<Token> without_directives(std::span<const Token> code) {
  std::vector<Token> kept;
  bool in_directive = false;
  for (const Token& token : code) {
    in_directive = in_directive || token.is("#");
    if (!in_directive) {
      kept.push_back(token);
    }
    in_directive = in_directive && token.kind != TokenKind::newline;
  }
  return kept;
}

// The index of the last token of the function whose first brace is at `opening`. A constructor's
// initialisers and a `catch` have braces of their own.
std::size_t end_of_function(std::span<const Token> code, std::size_t opening) {
  for (std::size_t at = opening; at + 1 < code.size(); ++at) {
    const Token& next = code[at + 1];
    if (code[at].is("}") && code[at].depth <= code[opening].depth && !next.is(",") &&
        !next.is("{") && !next.is(")") && !next.is("catch")) {
      return at;
    }
  }
  return code.size() - 1;
}

}  // namespace

std::optional<Scope> cpp_scope_of(std::span<const Token> code, const Where& where) {
  const std::vector<Token> tokens = without_directives(code);
  std::size_t head = 0;  // Where the declaration began.
  bool has_parameters = false;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const Token& token = tokens[at];
    has_parameters = has_parameters || token.is(")");
    const bool is_body = token.is("{") && has_parameters && token.depth == tokens[head].depth;
    if (is_body) {
      at = end_of_function(tokens, at);
      if (Scope scope{where.function, tokens[head].first_line, tokens[at].last_line};
          scope.holds(where.line)) {
        return scope;
      }
    }
    const bool is_label = token.is(":") && at == head + 1;
    const bool is_outside_parameters = token.depth <= tokens[head].depth;
    if (is_label || (is_outside_parameters && (token.is("{") || token.is("}") || token.is(";")))) {
      head = at + 1;
      has_parameters = false;
    }
  }
  return std::nullopt;
}

}  // namespace gpuscope::analysis::source
