#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/os/descriptor.hpp"

// Functions that write throw std::system_error.
namespace gpuscope::os {

// Of a longer file, the first `most_bytes`.
std::optional<std::string> read_file(const std::filesystem::path& path,
                                     std::size_t most_bytes = SIZE_MAX);

struct DatedContents {
  std::string bytes;
  std::int64_t modified_ns = 0;  // Since 1970, as of the end of the reading.
};

// Nothing for a longer file, a pipe or a device. It never waits for a writer.
std::optional<DatedContents> read_regular_file(const std::filesystem::path& path,
                                               std::size_t most_bytes);

// A reader sees the old contents or the new, never a part. A link is followed, and the file keeps
// its permissions.
void replace_file(const std::filesystem::path& path, std::string_view contents);

// The same, for contents too large to hold.
using Writer = std::function<void(const Descriptor& file)>;
// `last_check` runs once the new contents are on the disk, and may throw to keep the old ones.
void replace_file(const std::filesystem::path& path, const Writer& writer,
                  const std::function<void()>& last_check = {});

// Like replace_file, but returns false and changes nothing when the name is taken.
bool create_file(const std::filesystem::path& path, std::string_view contents);

// An empty file that others may read while it grows.
Descriptor open_log(const std::filesystem::path& path);

// Makes the folder, and proves by writing that files can be put in it.
void require_writable_folder(const std::filesystem::path& folder);

}  // namespace gpuscope::os
