#include "base/os/tool.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>

#include "base/errors.hpp"
#include "base/on_exit.hpp"
#include "base/os/clock.hpp"
#include "base/os/files.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"

namespace gpuscope::os {
namespace {

namespace fs = std::filesystem;

// The highest version first.
std::vector<fs::path> folders_named(const fs::path& parent, std::string_view prefix) {
  std::vector<fs::path> found;
  std::error_code unreadable;
  for (fs::directory_iterator entry(parent, unreadable); entry != fs::directory_iterator();
       entry.increment(unreadable)) {
    if (entry->path().filename().string().starts_with(prefix)) {
      found.push_back(entry->path());
    }
  }
  std::ranges::sort(found, [](const fs::path& a, const fs::path& b) {
    return ::strverscmp(a.c_str(), b.c_str()) > 0;
  });
  return found;
}

std::vector<fs::path> nvidia_tool_folders(const std::string& name, const fs::path& root) {
  const std::string product = name == "ncu" ? "nsight-compute" : "nsight-systems";
  std::vector<fs::path> folders;
  const auto add = [&](const std::vector<fs::path>& homes) {
    for (const fs::path& home : homes) {
      folders.insert(folders.end(), {home / "bin", home});
    }
  };
  const auto add_toolkit = [&](const fs::path& toolkit) {
    add({toolkit});
    add(folders_named(toolkit, product));
  };
  if (const std::string chosen = environment_variable("CUDA_HOME").value_or(""); !chosen.empty()) {
    add_toolkit(chosen);
    return folders;
  }
  const std::vector<fs::path> toolkits = usual_toolkits(root);
  add_toolkit(toolkits.front());
  add(folders_named(root / "opt/nvidia" / product, ""));
  add(folders_named(root / "opt/nvidia" / (product + "-cli"), ""));
  std::for_each(std::next(toolkits.begin()), toolkits.end(), add_toolkit);
  if (name == "ncu") {
    add(folders_named(root / "usr/local", "NVIDIA-Nsight-Compute"));
  }
  return folders;
}

std::optional<int> spawn_tool(const fs::path& tool, std::vector<std::string> arguments,
                              const fs::path& output, bool apart) {
  // Opened here, as under an emulator posix_spawn returns before the child has done anything.
  Descriptor file;
  try {
    file = open_log(output);
  } catch (const std::system_error&) {
    return std::nullopt;
  }
  posix_spawn_file_actions_t streams{};
  ::posix_spawn_file_actions_init(&streams);
  const OnExit free_streams([&] { ::posix_spawn_file_actions_destroy(&streams); });
  ::posix_spawn_file_actions_adddup2(&streams, file.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addopen(&streams, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&streams, STDOUT_FILENO, STDERR_FILENO);

  posix_spawnattr_t attributes{};
  ::posix_spawnattr_init(&attributes);
  const OnExit free_attributes([&] { ::posix_spawnattr_destroy(&attributes); });
  if (apart) {
    sigset_t signals{};
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigfillset(&signals);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(&attributes,
                               POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK);
  }

  arguments.insert(arguments.begin(), tool.string());
  const std::vector<char*> pointers = c_strings(arguments);
  pid_t child = 0;
  if (::posix_spawnp(&child, tool.c_str(), &streams, &attributes, pointers.data(), environ) != 0) {
    return std::nullopt;
  }
  return child;
}

// True if it exited with 0.
bool reap_tool(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) {
      return false;
    }
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

bool comes_true_within(double limit_s, const auto& condition) {
  for (const double end_s = monotonic_s() + limit_s; !condition(); sleep_s(0.01)) {
    if (monotonic_s() > end_s) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::vector<fs::path> usual_toolkits(const fs::path& root) {
  std::vector<fs::path> toolkits = folders_named(root / "usr/local", "cuda-");
  toolkits.insert(toolkits.begin(), root / "usr/local/cuda");
  toolkits.push_back(root / "opt/cuda");
  return toolkits;
}

std::optional<fs::path> find_nvidia_tool(const std::string& name, const fs::path& root) {
  const std::vector<std::string> on_path = split(environment_variable("PATH").value_or(""), ":");
  std::vector<fs::path> places = nvidia_tool_folders(name, root);
  places.insert(places.begin(), on_path.begin(), on_path.end());
  for (const fs::path& place : places) {
    fs::path tool = place / name;
    if (std::error_code ignored;
        fs::is_regular_file(tool, ignored) && ::access(tool.c_str(), X_OK) == 0) {
      return tool;
    }
  }
  return std::nullopt;
}

bool run_tool(const fs::path& tool, std::vector<std::string> arguments, const fs::path& output) {
  const std::optional<int> child = spawn_tool(tool, std::move(arguments), output, false);
  return child && reap_tool(*child);
}

std::optional<int> start_tool(const fs::path& tool, std::vector<std::string> arguments,
                              const fs::path& output) {
  return spawn_tool(tool, std::move(arguments), output, true);
}

RunningTool::RunningTool(const fs::path& tool, std::vector<std::string> arguments,
                         const fs::path& output)
    : pid_(start_tool(tool, std::move(arguments), output).value_or(0)) {
  if (pid_ == 0) {
    throw Error(fmt::format("{:?} could not be started with its output in {:?}", tool.string(),
                            output.string()));
  }
}

// Its process group has its number, which no other can get until it is reaped and the group empty.
RunningTool::~RunningTool() {
  constexpr double kTimeToSaveS = 15;
  constexpr double kTimeToLeaveS = 3;
  if (!has_ended()) {
    ::kill(-pid_, SIGINT);
  }
  const bool obeyed = comes_true_within(kTimeToSaveS, [&] { return has_ended(); });
  ::kill(-pid_, obeyed ? SIGTERM : SIGKILL);
  reap_tool(pid_);
  if (!comes_true_within(kTimeToLeaveS, [&] { return ::kill(-pid_, 0) != 0; })) {
    ::kill(-pid_, SIGKILL);
  }
}

bool RunningTool::has_ended() const {
  siginfo_t child{};
  return ::waitid(P_PID, static_cast<id_t>(pid_), &child, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         child.si_signo != 0;
}

}  // namespace gpuscope::os
