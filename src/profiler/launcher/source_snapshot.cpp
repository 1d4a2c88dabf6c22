#include "profiler/launcher/source_snapshot.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "analysis/lines/user_code.hpp"
#include "analysis/source/source_files.hpp"
#include "analysis/trace/frame_builder.hpp"
#include "base/os/other_process.hpp"
#include "profiler/format/settings.hpp"

namespace gpuscope::launcher {
namespace {

// A command may name a whole tree of files, and a program may pass through one.
constexpr std::size_t kMostHeldSourceBytes = std::size_t{32} << 20U;

std::vector<std::string> scripts_named_in(const std::vector<std::string>& command) {
  std::vector<std::string> files;
  for (std::size_t at = 0; at < command.size(); ++at) {
    if (std::string word = command[at]; at > 0 && command[at - 1] == "-m") {
      std::ranges::replace(word, '.', '/');
      files.insert(files.end(), {word + ".py", word + "/__main__.py"});
    } else if (word.ends_with(".py")) {
      files.push_back(word);
    }
  }
  return files;
}

std::string without_links(const std::string& file) {
  std::error_code failed;
  return std::filesystem::weakly_canonical(file, failed);
}

// A process chooses the names of its frames, and must not borrow this one's rights by them.
std::optional<std::string> obstacle_to_source_of(int process) {
  if (os::owner_of(process) != ::geteuid()) {
    return "the process is another user's; run gpuscope as that user";
  }
  if (!os::shares_file_system(process)) {
    return "the process may see other files than gpuscope does; run gpuscope within its container";
  }
  return std::nullopt;
}

}  // namespace

SourceSnapshot::SourceSnapshot(const std::vector<std::string>& command)
    : start_ns_(recording::wall_clock_ns()) {
  for (const std::string& file : scripts_named_in(command)) {
    if (std::optional<os::DatedContents> contents =
            held_bytes_ < kMostHeldSourceBytes ? analysis::read_source_file(file) : std::nullopt) {
      held_bytes_ += contents->bytes.size();
      scripts_[without_links(file)] = std::move(contents->bytes);
    }
  }
}

SourceSnapshot::SourceSnapshot(const RunningJob& running)
    : obstacle_(obstacle_to_source_of(running.process)) {
  for (const int process : running.with_cuda) {
    obstacle_ = obstacle_ ? obstacle_ : obstacle_to_source_of(process);
  }
  const std::optional<double> age_s = os::age_s(running.process);
  start_ns_ = age_s ? recording::wall_clock_ns() - static_cast<std::int64_t>(*age_s * 1e9) : 0;
}

void SourceSnapshot::follow(Job& job) {
  job.on_name = [this](std::string_view name) { note_name(name); };
}

void SourceSnapshot::note_name(std::string_view name) {
  if (!name.starts_with('/') || held_bytes_ >= kMostHeldSourceBytes) {
    return;
  }
  if (const trace::ParsedFrame frame = trace::parse_frame(name);
      frame.kind == trace::FrameKind::source && !files_.contains(frame.file) &&
      analysis::is_user_file(frame.file, /*has_folders=*/true)) {
    const Maybe<std::string> text = text_of(frame.file);
    held_bytes_ += text ? text->size() : 0;
  }
}

Maybe<std::string> SourceSnapshot::text_of(const std::string& file) {
  if (!files_.contains(file)) {
    files_.emplace(file, read(file));
  }
  return files_.at(file);
}

Maybe<std::string> SourceSnapshot::read(const std::string& file) const {
  if (obstacle_) {
    return Missing{*obstacle_};
  }
  // It would be looked for in this process's folder, which need not be the program's.
  if (!file.starts_with('/')) {
    return Missing{"in an unknown folder"};
  }
  if (const auto script = scripts_.find(without_links(file)); script != scripts_.end()) {
    return script->second;
  }
  std::optional<os::DatedContents> contents = analysis::read_source_file(file);
  if (!contents) {
    return Missing{"gone, unreadable, or over 1 MiB"};
  }
  if (contents->modified_ns > start_ns_) {
    return Missing{"changed since the program started"};
  }
  return std::move(contents->bytes);
}

}  // namespace gpuscope::launcher
