#include "tune/sandbox/attribute_calls.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>

namespace gpuscope::tune {
namespace {

constexpr auto kWorkingFolder = static_cast<std::uint64_t>(AT_FDCWD);

// Empty for a device or the like, whose attributes stay as they are.
std::string copy_for_attributes(View& view, const Place& file) {
  if (!file.is_upper && !file.is_shared) {
    if (!file.can_be_copied()) {
      return "";
    }
    struct stat status{};
    if (::lstat(file.real.c_str(), &status) == 0 && status.st_uid != ::geteuid() &&
        ::access(file.real.c_str(), W_OK) != 0) {
      fail_call(EPERM);
    }
  }
  return view.copy_up(file);
}

}  // namespace

void set_attributes_by_path(View& view, Call& call, const PathArgument& file) {
  file.require_file();
  if (const std::string real = copy_for_attributes(view, file); real.empty()) {
    call.result = 0;
  } else {
    file.redirect(call, real);
  }
}

// A descriptor that was opened for reading is of the lower file, so the call takes a path.
void set_attributes_by_descriptor(View& view, Call& call) {
  const std::string opened = descriptor_path(call.thread, call.integer(0));
  if (!opened.starts_with('/') || opened.ends_with(" (deleted)")) {
    return;
  }
  const Place file = view.resolve(view.path_of(opened), false);
  if (file.real == opened && (file.is_upper || file.is_shared)) {
    view.copy_up(file);
    return;
  }
  const std::string real = file.origin == opened ? copy_for_attributes(view, file) : "";
  if (real.empty() || file.type == S_IFLNK) {
    call.result = 0;
    return;
  }
  const CallArguments old = call.arguments;
  const std::uint64_t path = call.push(real);
  if (call.number == SYS_fchmod || call.number == SYS_fchown) {
    call.number = call.number == SYS_fchmod ? SYS_fchmodat : SYS_fchownat;
    call.arguments = {kWorkingFolder, path, old[1], old[2]};
  } else if (call.number == SYS_fsetxattr || call.number == SYS_fremovexattr) {
    call.number = call.number == SYS_fsetxattr ? SYS_setxattr : SYS_removexattr;
    call.arguments[0] = path;
  } else {
    call.arguments[1] = path;
  }
}

}  // namespace gpuscope::tune
