#include "analysis/source/saved_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "analysis/source/clean_text.hpp"
#include "analysis/source/excerpts.hpp"
#include "analysis/source/pointed_lines.hpp"
#include "base/os/files.hpp"
#include "base/output/report_text.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "base/version.hpp"

namespace gpuscope::analysis {
namespace {

constexpr std::string_view kSourceSchema = "gpuscope-source/1";

bool is_recording(const trace::Source& capture) {
  return capture.format == "gpuscope recording" && capture.fingerprint;
}

std::filesystem::path source_file_beside(const trace::Source& recording) {
  return std::filesystem::path(recording.file).replace_filename(output::kSourceName);
}

// Empty if there is no such file. It may be a stranger's, as the recording may.
SourceCode saved_beside(const trace::Source& recording) {
  // Several times what the limits on excerpts come to.
  constexpr std::size_t kLargestBytes = std::size_t{4} << 20U;
  const std::filesystem::path file = source_file_beside(recording);
  const std::optional<os::DatedContents> contents = output::is_own(file, output::Format::source)
                                                        ? os::read_regular_file(file, kLargestBytes)
                                                        : std::nullopt;
  if (!contents) {
    return {};
  }
  try {
    const Json stored = output::parse_report(contents->bytes);
    if (stored.at("schema").get<std::string>() != kSourceSchema) {
      return {{}, "The source.json beside the recording needs a newer gpuscope."};
    }
    if (stored.at("fingerprint").get<std::string>() != recording.fingerprint) {
      return {{}, "The source.json beside the recording is that of another recording."};
    }
    return stored.get<SourceCode>();
  } catch (const std::exception&) {
    return {{}, "The source.json beside the recording is damaged."};
  }
}

bool has_lines_in(const SourceExcerpt& excerpt, const std::string& file, std::int64_t first_line,
                  std::int64_t line_count) {
  return excerpt.file == file && excerpt.first_line < first_line + line_count &&
         first_line < excerpt.first_line + std::ssize(excerpt.lines);
}

// Ranks have saved the same functions, and different parts of a long one. This keeps the lines
// around `line` that are not shown yet.
SourceExcerpt without_overlap(SourceExcerpt excerpt, int line,
                              const std::vector<SourceExcerpt>& shown) {
  for (const SourceExcerpt& other : shown) {
    if (!has_lines_in(other, excerpt.file, excerpt.first_line, std::ssize(excerpt.lines))) {
      continue;
    }
    if (other.first_line > line) {
      excerpt.lines.resize(static_cast<std::size_t>(other.first_line - excerpt.first_line));
    } else {
      const int end_line = other.first_line + static_cast<int>(other.lines.size());
      excerpt.lines.erase(excerpt.lines.begin(),
                          excerpt.lines.begin() + (end_line - excerpt.first_line));
      excerpt.first_line = end_line;
    }
  }
  return excerpt;
}

// False if any line is left without its source.
bool choose_saved(const std::vector<Where>& pointed, const std::vector<SourceExcerpt>& saved,
                  std::vector<SourceExcerpt>& shown) {
  bool has_all = true;
  std::int64_t room_lines = kMostSourceLines;
  for (const Where& where : pointed) {
    const auto holds_it = [&](const SourceExcerpt& one) {
      return one.first_line > 0 && has_lines_in(one, where.file, where.line, 1);
    };
    if (std::ranges::any_of(shown, holds_it)) {
      continue;
    }
    const auto found = std::ranges::find_if(saved, holds_it);
    if (found == saved.end() || shown.size() == kMostExcerpts ||
        std::ssize(found->lines) > room_lines) {
      has_all = false;
      continue;
    }
    SourceExcerpt excerpt = without_overlap(*found, where.line, shown);
    std::ranges::transform(excerpt.lines, excerpt.lines.begin(), source::shown_line);
    room_lines -= std::ssize(excerpt.lines);
    shown.push_back(std::move(excerpt));
  }
  return has_all;
}

}  // namespace

void save_source(const SourceCode& code, const Diagnosis& diagnosis) {
  const auto recording = std::ranges::find_if(diagnosis.sources, is_recording);
  if (recording == diagnosis.sources.end()) {
    return;
  }
  Json stored{{"schema", kSourceSchema},
              {"version", version()},
              {"fingerprint", recording->fingerprint.value_or("")}};
  stored.update(Json(code));
  output::save_file(source_file_beside(*recording), output::Format::source, dump(stored, 2) + "\n");
}

SourceCode load_saved_source(const Diagnosis& diagnosis) {
  constexpr std::size_t kLongestRemarkBytes = 1000;
  std::vector<SourceExcerpt> saved;
  std::optional<std::string> first_remark;
  for (const trace::Source& capture : diagnosis.sources) {
    if (is_recording(capture)) {
      SourceCode one = saved_beside(capture);
      std::ranges::move(one.excerpts, std::back_inserter(saved));
      first_remark = first_remark ? first_remark : one.remark;
    }
  }
  SourceCode code;
  const std::vector<Where> pointed = source::pointed_lines(diagnosis);
  if (!choose_saved(pointed, saved, code.excerpts) || (pointed.empty() && saved.empty())) {
    code.remark = fmt::format(
        "{}To see {}, run gpuscope analyze with --source DIR, where DIR holds the program{}.",
        first_remark ? shortened(*first_remark, kLongestRemarkBytes) + " " : "",
        code.excerpts.empty() ? "the source" : "the rest of the source",
        pointed.empty() ? ", on a capture that has stacks" : "");
  }
  return code;
}

}  // namespace gpuscope::analysis
