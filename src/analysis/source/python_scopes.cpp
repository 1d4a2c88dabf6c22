#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "analysis/source/scopes.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::source {
namespace {

// A statement with all that is indented below it, its decorators and its further clauses.
struct Statement {
  Scope scope;  // Its `function` is empty unless it defines one, or a class.
  int indent = 0;
  int header_end_line = 0;
  bool awaits_definition = false;  // It has only decorators so far.
};

std::string name_defined_by(std::span<const Token> line) {
  line = line.subspan(line.front().is("async") ? 1 : 0);
  return line.size() > 1 && (line[0].is("def") || line[0].is("class")) ? std::string(line[1].text)
                                                                       : "";
}

bool continues(const Statement& statement, const Token& first) {
  return statement.indent == first.column &&
         (statement.awaits_definition || first.is("else") || first.is("elif") ||
          first.is("except") || first.is("finally"));
}

// Outermost first.
std::vector<Statement> statements_around(std::span<const Token> code, int line_number) {
  std::vector<Statement> open;
  std::vector<Statement> around;
  const auto close_innermost = [&] {
    if (open.back().scope.holds(line_number)) {
      around.insert(around.begin(), open.back());
    }
    open.pop_back();
  };
  while (!code.empty()) {
    const std::span line(code.begin(), std::ranges::find(code, TokenKind::newline, &Token::kind));
    code = code.subspan(std::min(code.size(), line.size() + 1));
    if (line.empty()) {
      continue;
    }
    const Token& first = line.front();
    while (!open.empty() && open.back().indent >= first.column && !continues(open.back(), first)) {
      close_innermost();
    }
    if (open.empty() || open.back().indent < first.column) {
      open.push_back({{"", first.first_line}, first.column});
    }
    open.back().scope.function = name_defined_by(line);
    open.back().header_end_line = line.back().last_line;
    open.back().awaits_definition = first.is("@");
    for (Statement& statement : open) {
      statement.scope.last_line = line.back().last_line;
    }
  }
  while (!open.empty()) {
    close_innermost();
  }
  return around;
}

// JAX qualifies a name, and torch.compile renames what follows a graph break.
bool is_called(const std::string& defined, std::string_view captured) {
  return captured.substr(captured.rfind('.') + 1) == defined ||
         contains_any(captured, {fmt::format("resume_in_{}_at_", defined)});
}

}  // namespace

std::optional<Scope> python_scope_of(std::span<const Token> code, const Where& where) {
  const std::vector<Statement> around = statements_around(code, where.line);
  const bool is_module = where.function == "<module>";
  // As a lambda or a comprehension, which may be anywhere.
  const bool is_nameless = !is_module && (where.function.empty() || where.function.ends_with('>'));
  for (const Statement& statement : around | std::views::reverse) {
    const std::string& defined = statement.scope.function;
    if (defined.empty()) {
      continue;
    }
    if (is_nameless || is_called(defined, where.function)) {
      return statement.scope;
    }
    // Decorators and default values are run by the code around the function.
    if (where.line > statement.header_end_line) {
      return std::nullopt;
    }
  }
  // A module starts at its first line, whatever is there.
  if (is_module && where.line == 1 && around.empty()) {
    return Scope{"<module>", 1, 1};
  }
  if (around.empty() || (!is_module && !is_nameless)) {
    return std::nullopt;
  }
  const Statement& top = around.front();
  return Scope{"<module>", top.scope.first_line,
               top.scope.function.empty() ? top.scope.last_line : top.header_end_line};
}

}  // namespace gpuscope::analysis::source
