#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/files.hpp"

// Every file that a command leaves is written here, and none replaces a file that gpuscope did not
// write. That is refused with UsageError; a failure to write is std::system_error.
namespace gpuscope::output {

// How gpuscope knows a file of its own.
enum class Format : std::uint8_t {
  // By its first bytes.
  report,
  bench_comparison,
  trace_export,
  recording,
  utilization_log,
  patch,
  source,
  // By the checksum in its last line: people edit these. See pages.hpp.
  page,
  // By its place or its name: gpuscope's state folder, its hidden files, or what it just wrote.
  state,
  // The new contents hold all of the old, which the caller has read and recognised.
  appended,
  // Nsight's files have no mark of ours, so none is ever replaced.
  third_party,
};

inline constexpr std::string_view kTraceExportStart = R"({"otherData":{"generator":"gpuscope"},)";
inline constexpr std::string_view kPatchStart = "Made by gpuscope tune";
inline constexpr std::string_view kSourceName = "source.json";

// Whether the file is there, and is as gpuscope wrote it in this format.
bool is_own(const std::filesystem::path& file, Format format);

// Whether writing there would lose nothing: it is gpuscope's own, empty or absent.
bool is_replaceable(const std::filesystem::path& file, Format format);

// For refusing before any work is done.
void require_replaceable(const std::filesystem::path& file, Format format);

// A reader sees the old contents or the new, never a part.
void write(const std::filesystem::path& file, Format format, std::string_view contents);
void write(const std::filesystem::path& file, Format format, const os::Writer& writer);

// False, with nothing changed, if the name is taken.
bool create(const std::filesystem::path& file, std::string_view contents);

// An empty file that others may read while it grows.
os::Descriptor open_log(const std::filesystem::path& file, Format format);

// Removes it only if it is gpuscope's own.
void remove(const std::filesystem::path& file, Format format);

// False, with nothing changed, if the new name is taken.
bool move(const std::filesystem::path& file, const std::filesystem::path& to);

// A folder under `parent` that is named for this moment, and that no other run has.
std::filesystem::path new_dated_folder(const std::filesystem::path& parent);

// The subfolder of a results folder that keeps what later runs have displaced.
inline constexpr std::string_view kEarlierFolder = "earlier";

// Moves files out of a run's way, into one new dated folder under `top`/earlier.
class Archive {
 public:
  explicit Archive(std::filesystem::path top) : top_(std::move(top)) {}

  // `file` lies in or below `top`, and keeps its path from there.
  void take(const std::filesystem::path& file);

  // Nothing if no file was taken.
  const std::optional<std::filesystem::path>& folder() const { return folder_; }

 private:
  std::filesystem::path top_;
  std::optional<std::filesystem::path> folder_;
};

}  // namespace gpuscope::output
