// Runs a command in the sandbox, and prints how it ended:
//   sandboxed [--network] [--share FOLDER] [--replace FILE TEXT] [--forbid CALLS] OUTPUT COMMAND...

#include <fmt/format.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/program.hpp"
#include "base/text.hpp"
#include "tune/sandbox/sandbox.hpp"

namespace {

// As a container's seccomp profile does.
void forbid(const std::string& names) {
  const std::map<std::string, std::uint32_t> numbers{
      {"mount", SYS_mount},   {"unshare", SYS_unshare},
      {"ptrace", SYS_ptrace}, {"process_vm_readv", SYS_process_vm_readv},
      {"setns", SYS_setns},   {"process_vm_writev", SYS_process_vm_writev}};
  std::vector<sock_filter> code{{BPF_LD | BPF_W | BPF_ABS, 0, 0, 0}};
  for (const std::string& name : gpuscope::split(names, ",")) {
    code.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, numbers.at(name)});
    code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM});
  }
  code.push_back({BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW});
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    gpuscope::os::throw_errno();
  }
}

void run(const std::vector<std::string>& words) {
  gpuscope::tune::Sandbox::Options options;
  auto word = words.begin();
  for (; word->starts_with("--"); ++word) {
    if (*word == "--share") {
      options.shared_folders.emplace_back(*++word);
    } else if (*word == "--replace") {
      options.replaced_files[word[1]] = word[2];
      word += 2;
    } else if (*word == "--forbid") {
      forbid(*++word);
    } else {
      options.has_network = true;
    }
  }
  options.output = *word;
  gpuscope::tune::require_sandbox();
  const gpuscope::tune::Sandbox sandbox(options);
  gpuscope::os::Program program({word + 1, words.end()}, {.before_exec = [&] { sandbox.enter(); }});
  std::optional<gpuscope::os::Ending> ending;
  while (!ending) {
    ending = program.wait(60);
  }
  fmt::println(R"({{"status": {}, "signal": {}, "refused": {}, "left": {}}})", ending->status,
               ending->signal, sandbox.refused_a_connection(), program.processes().size());
}

}  // namespace

int main(int count, char** words) {
  try {
    run({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::ignore = std::fputs(error.what(), stderr);
    return 2;
  }
}
