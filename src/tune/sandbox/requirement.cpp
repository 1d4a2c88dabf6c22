#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <string>
#include <tuple>

#include "base/errors.hpp"
#include "base/os/files.hpp"
#include "base/os/other_process.hpp"
#include "base/os/scratch.hpp"
#include "base/text.hpp"
#include "tune/sandbox/sandbox.hpp"

namespace gpuscope::tune {
namespace {

// Whether a child can write a file that then is not there.
bool sandbox_works() {
  const os::ScratchFolder folder;
  const std::filesystem::path output = folder.path() / "output";
  const std::filesystem::path probe = folder.path() / "probe";
  const Sandbox sandbox({.output = output});
  const pid_t child = ::fork();
  if (child < 0) {
    throw Error("cannot start a process for a trial; raise the limit on processes");
  }
  if (child == 0) {
    sandbox.enter();
    if (::open(probe.c_str(), O_WRONLY | O_CREAT, 0600) >= 0 &&
        ::access(probe.c_str(), F_OK) == 0) {
      std::ignore = ::write(STDOUT_FILENO, "written", 7);
    }
    ::_exit(0);
  }
  while (::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  return os::read_file(output) == "written" && !std::filesystem::exists(probe);
}

std::string sandbox_obstacle() {
  const std::string status = os::read_file("/proc/self/status").value_or("");
  if (status.empty()) {
    return "/proc is not mounted; mount it";
  }
  if (!contains_any(status, {"TracerPid:\t0\n"})) {
    return "gpuscope is being traced already; run it outside the debugger, strace or sandbox";
  }
  const int scope = os::ptrace_scope().value_or(0);
  if (scope == 2) {
    return "Yama's ptrace_scope is 2; set kernel.yama.ptrace_scope to 1, or give the container "
           "--cap-add SYS_PTRACE";
  }
  if (scope == 3) {
    return "Yama's ptrace_scope is 3; boot the machine with kernel.yama.ptrace_scope at 1";
  }
  if (contains_any(status, {"Seccomp:\t2\n"})) {
    return "a seccomp profile forbids ptrace or further filters; use one that permits both, as "
           "Docker's default does, or give the container --cap-add SYS_PTRACE";
  }
  return "this system does not let a process trace its child; use Linux 4.8 or later with seccomp "
         "filters, and an AppArmor or SELinux policy that permits ptrace";
}

}  // namespace

void require_sandbox() {
  if (!sandbox_works()) {
    throw UsageError(fmt::format("trials cannot be kept from changing your files, because {}",
                                 sandbox_obstacle()));
  }
}

}  // namespace gpuscope::tune
