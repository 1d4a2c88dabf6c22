#include "tune/sandbox/upper_files.hpp"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <tuple>

#include "base/os/descriptor.hpp"

namespace gpuscope::tune {
namespace {

// FICLONE, whose header clashes with some versions of libc's.
constexpr unsigned long kCloneFile = _IOW(0x94, 9, int);

// Holes stay holes: an LMDB file may be a terabyte long and nearly empty.
bool copy_extents(int from, int to) {
  const off_t size = ::lseek(from, 0, SEEK_END);
  for (off_t at = 0; at < size;) {
    const off_t data = ::lseek(from, at, SEEK_DATA);
    if (data < 0 && errno == ENXIO) {
      break;
    }
    const off_t end = data < 0 ? size : ::lseek(from, data, SEEK_HOLE);
    at = ::lseek(to, data < 0 ? at : data, SEEK_SET);
    const ssize_t sent = ::sendfile(to, from, &at, static_cast<std::size_t>(end - at));
    if (sent < 0) {
      return false;
    }
    if (sent == 0) {
      break;
    }
  }
  return ::ftruncate(to, size) == 0;
}

// What this user may do with a file, as the bits of an owner.
mode_t own_permissions(const std::string& path) {
  const auto bit = [&](int right, mode_t value) {
    return ::access(path.c_str(), right) == 0 ? value : 0;
  };
  return bit(R_OK, S_IRUSR) | bit(W_OK, S_IWUSR) | bit(X_OK, S_IXUSR);
}

}  // namespace

std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> text;  // NOLINT(*-member-init): clearing it would cost most calls.
  const ssize_t size = ::readlink(path.c_str(), text.data(), text.size());
  return {text.data(), size < 0 ? 0 : static_cast<std::size_t>(size)};
}

void make_placeholder(const std::string& path, const std::string& origin, mode_t type) {
  int result = 0;
  if (type == S_IFDIR) {
    result = ::mkdir(path.c_str(), S_IRWXU);
  } else if (type == S_IFLNK) {
    result = ::symlink(link_target(origin).c_str(), path.c_str());
  } else if ((type != S_IFIFO && type != S_IFSOCK) || ::mknod(path.c_str(), type | 0600, 0) != 0) {
    result = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (result >= 0) {
      ::close(result);
    }
  }
  if (result < 0 && errno != EEXIST) {
    os::throw_errno();
  }
}

void copy_contents(const std::string& origin, const std::string& path) {
  const os::Descriptor from(::open(origin.c_str(), O_RDONLY | O_CLOEXEC));
  const os::Descriptor to(::open(path.c_str(), O_WRONLY | O_NOFOLLOW | O_CLOEXEC));
  if (::ioctl(to.get(), kCloneFile, from.get()) != 0 && !copy_extents(from.get(), to.get())) {
    const int error = errno;
    std::ignore = ::ftruncate(to.get(), 0);
    throw std::system_error(error, std::generic_category());
  }
}

void copy_attributes(const std::string& origin, const std::string& path) {
  struct stat status{};
  if (::lstat(origin.c_str(), &status) != 0) {
    os::throw_errno();
  }
  std::ignore = ::lchown(path.c_str(), status.st_uid, status.st_gid);
  if (!S_ISLNK(status.st_mode)) {
    mode_t mode = status.st_mode & ALLPERMS;
    if (::geteuid() != 0 && ::geteuid() != status.st_uid) {
      mode = (mode & ~mode_t{S_IRWXU}) | own_permissions(origin);
    }
    ::chmod(path.c_str(), mode);
  }
  const std::array times{status.st_atim, status.st_mtim};
  ::utimensat(AT_FDCWD, path.c_str(), times.data(), AT_SYMLINK_NOFOLLOW);
}

}  // namespace gpuscope::tune
