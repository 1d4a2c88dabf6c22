#pragma once

#include <optional>
#include <span>
#include <string>

#include "analysis/diagnosis.hpp"
#include "analysis/source/lexer.hpp"

// The function around a line. `code` is a whole file's tokens, without the comments.
namespace gpuscope::analysis::source {

struct Scope {
  std::string function;
  int first_line = 1;
  int last_line = 1;

  bool holds(int line) const { return first_line <= line && line <= last_line; }
  int line_count() const { return last_line - first_line + 1; }
};

// With its decorators. Outside any function, the top-level statement. Nothing if it is not the
// function that `where` names.
std::optional<Scope> python_scope_of(std::span<const Token> code, const Where& where);

// Nothing if the line is in no function. Names are not compared, as inlining mixes them.
std::optional<Scope> cpp_scope_of(std::span<const Token> code, const Where& where);

}  // namespace gpuscope::analysis::source
