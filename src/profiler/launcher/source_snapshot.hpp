#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/maybe.hpp"
#include "profiler/launcher/job.hpp"
#include "profiler/launcher/running_job.hpp"

namespace gpuscope::launcher {

// The user's files as they were when the program ran. People edit them while it runs, so each is
// read as early as it is known. They stay in this process's memory.
class SourceSnapshot {
 public:
  // For a command that is about to start. It reads the scripts that the command names.
  explicit SourceSnapshot(const std::vector<std::string>& command);
  explicit SourceSnapshot(const RunningJob& running);

  // Reads each of the user's files as the job's recording first names it. This object must then
  // stay where it is until the recording ends.
  void follow(Job& job);

  // As an analysis::SourceReader. A file that is still unknown is read now.
  Maybe<std::string> text_of(const std::string& file);

 private:
  void note_name(std::string_view name);
  Maybe<std::string> read(const std::string& file) const;

  std::int64_t start_ns_ = 0;                        // The program's, since 1970.
  std::optional<std::string> obstacle_;              // Why no file may be read.
  std::map<std::string, std::string> scripts_;       // By their paths without links.
  std::map<std::string, Maybe<std::string>> files_;  // As the recording names them.
  std::size_t held_bytes_ = 0;
};

}  // namespace gpuscope::launcher
