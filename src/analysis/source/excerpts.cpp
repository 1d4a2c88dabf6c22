#include "analysis/source/excerpts.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <vector>

#include "analysis/source/clean_text.hpp"
#include "analysis/source/masking.hpp"
#include "analysis/source/pointed_lines.hpp"
#include "analysis/source/scopes.hpp"
#include "analysis/source/source_files.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

using source::Scope;

struct ShownFile {
  std::vector<std::string> lines;
  std::map<Where, Scope> parts;  // What to show for each of its pointed lines.
};

Scope lines_near(const Where& where, Scope scope) {
  constexpr int kLinesAround = 10;
  const int first_line = where.line - (where.line_starts_function ? 0 : kLinesAround / 2);
  scope.first_line = std::max(scope.first_line, first_line);
  scope.last_line = std::min(scope.last_line, first_line + kLinesAround);
  return scope;
}

std::vector<std::string> shown_lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines.push_back(source::shown_line(line));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return lines;
}

// A recording has true lines. None of them is empty, and none that launches work is a definition.
bool cannot_have_run(std::string_view line, const Where& where, const Diagnosis& diagnosis) {
  const std::string_view text = trimmed(line);
  const bool launches =
      diagnosis.lines && std::ranges::any_of(*diagnosis.lines, [&](const LineUse& one) {
        return one.time.where == where;
      });
  return diagnosis.recording && (text.empty() || text.starts_with('#') ||
                                 (launches && text.starts_with("def ") && text.ends_with(':')));
}

Maybe<ShownFile> prepare_file(const std::string& name, const Diagnosis& diagnosis,
                              const std::vector<Where>& pointed, const SourceReader& read) {
  constexpr int kLongestFunctionLines = 80;
  const std::optional<source::Language> language = language_of(name);
  if (!language) {
    return Missing{"not a file of Python, C++ or CUDA"};
  }
  const Maybe<std::string> bytes = read(name);
  if (!bytes) {
    return Missing{bytes.reason()};
  }
  const std::string text = source::clean_text(*bytes);
  const std::vector<source::Token> code = without_comments(tokens_of(text, *language));
  ShownFile file{shown_lines_of(masked(text, *language)), {}};
  const auto line_count = static_cast<int>(file.lines.size());
  const bool is_python = *language == source::Language::python;
  for (const Where& where : pointed) {
    if (where.file != name) {
      continue;
    }
    const std::optional<Scope> found =
        is_python ? python_scope_of(code, where) : cpp_scope_of(code, where);
    if (where.line > line_count ||
        (is_python &&
         (!found || cannot_have_run(file.lines[static_cast<std::size_t>(where.line - 1)], where,
                                    diagnosis)))) {
      return Missing{"another version than the one that ran"};
    }
    Scope scope = found.value_or(Scope{where.function, 1, line_count});
    scope.last_line = std::min(scope.last_line, line_count);
    file.parts[where] =
        found && scope.line_count() <= kLongestFunctionLines ? scope : lines_near(where, scope);
  }
  return file;
}

struct Selection {
  std::string file;
  Scope scope;
};

// It joins those that it overlaps, in the place of the first of them.
std::vector<Selection> with_selection(const std::vector<Selection>& chosen, Selection added) {
  std::vector<Selection> result;
  std::optional<std::ptrdiff_t> place;
  for (const Selection& other : chosen) {
    Scope& scope = added.scope;
    const int reach = other.scope.function == scope.function ? 1 : 0;
    if (other.file != added.file || other.scope.first_line > scope.last_line + reach ||
        scope.first_line > other.scope.last_line + reach) {
      result.push_back(other);
      continue;
    }
    place = place.value_or(std::ssize(result));
    scope = {other.scope.first_line <= scope.first_line ? other.scope.function : scope.function,
             std::min(scope.first_line, other.scope.first_line),
             std::max(scope.last_line, other.scope.last_line)};
  }
  result.insert(result.begin() + place.value_or(std::ssize(result)), std::move(added));
  return result;
}

bool fits_a_page(const std::vector<Selection>& chosen) {
  int line_count = 0;
  for (const Selection& one : chosen) {
    line_count += one.scope.line_count();
  }
  return chosen.size() <= kMostExcerpts && line_count <= kMostSourceLines;
}

std::vector<std::string> omissions_among(const std::map<std::string, Maybe<ShownFile>>& files) {
  constexpr std::size_t kMostNames = 3;
  std::map<std::string, std::vector<std::string>> names_by_reason;
  for (const auto& [name, file] : files) {
    if (!file) {
      names_by_reason[file.reason()].push_back(
          source::shown_line(name.substr(name.rfind('/') + 1)));
    }
  }
  std::vector<std::string> sentences;
  for (auto& [reason, names] : names_by_reason) {
    if (const std::size_t count = names.size(); count > kMostNames) {
      names.resize(kMostNames);
      names.push_back(counted(static_cast<std::int64_t>(count - kMostNames), "other file"));
    }
    sentences.push_back(fmt::format("Left out {}: {}.", list_words(names, "and"), reason));
  }
  return sentences;
}

}  // namespace

SourceCode excerpts_of(const Diagnosis& diagnosis, const SourceReader& read) {
  const std::vector<Where> pointed = source::pointed_lines(diagnosis);
  std::map<std::string, Maybe<ShownFile>> files;
  std::vector<Selection> chosen;
  std::int64_t without_room = 0;
  for (const Where& where : pointed) {
    if (!files.contains(where.file)) {
      files.emplace(where.file, prepare_file(where.file, diagnosis, pointed, read));
    }
    if (const Maybe<ShownFile>& file = files.at(where.file)) {
      std::vector<Selection> more = with_selection(chosen, {where.file, file->parts.at(where)});
      if (fits_a_page(more)) {
        chosen = std::move(more);
      } else {
        ++without_room;
      }
    }
  }

  SourceCode code;
  for (const auto& [name, scope] : chosen) {
    const auto first = files.at(name)->lines.begin() + (scope.first_line - 1);
    code.excerpts.push_back(
        {name, scope.function, scope.first_line, {first, first + scope.line_count()}});
  }
  std::vector<std::string> sentences = omissions_among(files);
  if (without_room > 0) {
    sentences.push_back(fmt::format("Left out the source of {} for want of room.",
                                    counted(without_room, "lesser line")));
  }
  if (!sentences.empty()) {
    code.remark = fmt::to_string(fmt::join(sentences, " "));
  }
  return code;
}

SourceCode withheld_source() { return {{}, "The source is left out, as --no-source was given."}; }

}  // namespace gpuscope::analysis
