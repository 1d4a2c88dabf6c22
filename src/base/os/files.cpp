#include "base/os/files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <random>
#include <utility>

namespace gpuscope::os {
namespace {

namespace fs = std::filesystem;

Descriptor open_new(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
}

// A hidden file that is removed again unless it has been renamed.
class Draft {
 public:
  // The name is random because runs on different hosts may share a folder and a process number.
  explicit Draft(const fs::path& folder)
      : path_(folder / fmt::format(".gpuscope-{:08x}.tmp", std::random_device{}())),
        file_(open_new(path_)) {}
  Draft(const Draft&) = delete;
  Draft(Draft&&) = delete;
  Draft& operator=(const Draft&) = delete;
  Draft& operator=(Draft&&) = delete;
  ~Draft() { ::unlink(path_.c_str()); }

  void write(const Writer& writer) const {
    writer(file_);
    if (::fsync(file_.get()) != 0 && errno != EINVAL) {
      throw_errno();
    }
  }

  // Some file systems have none, which is no reason to lose the file.
  void take_permissions_of(const struct stat& other) const {
    ::fchmod(file_.get(), other.st_mode & ACCESSPERMS);
  }

  void rename_to(const fs::path& path) const {
    if (::rename(path_.c_str(), path.c_str()) != 0) {
      throw_errno();
    }
  }

 private:
  fs::path path_;
  Descriptor file_;
};

}  // namespace

std::optional<std::string> read_file(const fs::path& path, std::size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    return std::nullopt;
  }
  std::string contents;
  for (std::array<char, 4096> piece{}; file && contents.size() < most_bytes;) {
    const std::size_t wanted = std::min(piece.size(), most_bytes - contents.size());
    file.read(piece.data(), static_cast<std::streamsize>(wanted));
    contents.append(piece.data(), static_cast<std::size_t>(file.gcount()));
  }
  return contents;
}

std::optional<DatedContents> read_regular_file(const fs::path& path, std::size_t most_bytes) {
  // Opening a device may have effects of its own.
  std::error_code absent;
  const int number = fs::is_regular_file(path, absent)
                         ? ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)
                         : -1;
  if (number < 0) {
    return std::nullopt;
  }
  const Descriptor file(number);
  struct stat status{};
  if (::fstat(number, &status) != 0 || !S_ISREG(status.st_mode) ||
      std::cmp_greater(status.st_size, most_bytes)) {
    return std::nullopt;
  }
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::read(number, bytes.data() + done, bytes.size() - done);
    if (count <= 0) {
      return std::nullopt;
    }
    done += static_cast<std::size_t>(count);
  }
  if (::fstat(number, &status) != 0) {
    return std::nullopt;
  }
  return DatedContents{
      std::move(bytes),
      std::clamp<std::int64_t>(status.st_mtim.tv_sec, 0, UINT32_MAX) * 1'000'000'000 +
          status.st_mtim.tv_nsec};
}

void replace_file(const fs::path& path, std::string_view contents) {
  replace_file(path, [&](const Descriptor& file) { file.write_all(contents); });
}

void replace_file(const fs::path& path, const Writer& writer,
                  const std::function<void()>& last_check) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const Draft draft(target.parent_path());
  draft.write(writer);
  if (struct stat old{}; ::stat(target.c_str(), &old) == 0) {
    draft.take_permissions_of(old);
  }
  if (last_check) {
    last_check();
  }
  draft.rename_to(target);
}

bool create_file(const fs::path& path, std::string_view contents) {
  const Draft draft(path.parent_path());
  draft.write([&](const Descriptor& file) { file.write_all(contents); });
  // O_EXCL claims the name on every file system; link() and RENAME_NOREPLACE do not.
  try {
    open_new(path);
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::file_exists) {
      return false;
    }
    throw;
  }
  draft.rename_to(path);
  return true;
}

Descriptor open_log(const fs::path& path) {
  return Descriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
}

void require_writable_folder(const fs::path& folder) {
  fs::create_directories(folder);
  // A full disk still takes empty files, so write about as much as a report holds.
  Draft(folder).write(
      [](const Descriptor& file) { file.write_all(std::string(std::size_t{128} * 1024, ' ')); });
}

}  // namespace gpuscope::os
