#include "profiler/launcher/late_loading.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/maybe.hpp"
#include "base/os/clock.hpp"
#include "base/os/files.hpp"
#include "base/os/other_process.hpp"
#include "base/os/processor.hpp"
#include "base/os/remote_call.hpp"
#include "base/text.hpp"
#include "profiler/launcher/recorder_settings.hpp"
#include "profiler/stacks/elf_file.hpp"
#include "profiler/stacks/own/mappings.hpp"
#include "profiler/stacks/own/source_path.hpp"

namespace gpuscope::launcher {
namespace {

using stacks::Address;
using stacks::Mapping;

constexpr double kLongestLoadingS = 3;
constexpr std::string_view kStartItInstead = "start it under `gpuscope profile`";

bool is_library(const Mapping& mapping, std::initializer_list<std::string_view> names) {
  return contains_any(std::string_view(mapping.path).substr(mapping.path.rfind('/') + 1), names);
}

std::optional<Address> symbol_in(const std::vector<Mapping>& mappings,
                                 std::initializer_list<std::string_view> libraries,
                                 std::string_view name) {
  for (const Mapping& mapping : mappings) {
    if (mapping.file_offset == 0 && is_library(mapping, libraries)) {
      const std::optional<stacks::ElfFile> file = stacks::ElfFile::open(mapping.path);
      if (const std::optional<Address> address = file ? file->symbol(name) : std::nullopt) {
        return *address - file->start() + mapping.start;
      }
    }
  }
  return std::nullopt;
}

std::optional<Address> signal_return_in(int process, const std::vector<Mapping>& mappings) {
  for (const Mapping& mapping : mappings) {
    if (mapping.executable && is_library(mapping, {"libc.so", "libc-2", "libpthread"})) {
      std::string code(mapping.end - mapping.start, '\0');
      const os::MemoryPiece piece{mapping.start, code.data(), code.size()};
      os::read_memory(process, {&piece, 1});
      if (const std::size_t at = code.find(os::kSignalReturnCode); at != std::string::npos) {
        return mapping.start + at;
      }
    }
  }
  return std::nullopt;
}

// Once the loader is done with the recorder.
std::optional<Address> entry_point_in(int process) {
  const std::vector<Mapping> mappings = stacks::read_mappings(os::process_folder(process));
  int is_loaded = 0;
  const os::MemoryPiece piece{
      symbol_in(mappings, {kRecorderName}, "gpuscope_is_loaded").value_or(0), &is_loaded,
      sizeof is_loaded};
  os::read_memory(process, {&piece, 1});
  return is_loaded == 1 ? symbol_in(mappings, {kRecorderName}, "gpuscope_attach") : std::nullopt;
}

bool shares_namespace(int process, std::string_view kind) {
  return stacks::link_target(fmt::format("{}/ns/{}", os::process_folder(process), kind)) ==
         stacks::link_target(fmt::format("/proc/self/ns/{}", kind));
}

std::optional<std::string> obstacle_in(int process, const std::vector<Mapping>& mappings) {
  if (!shares_namespace(process, "mnt") || !shares_namespace(process, "pid")) {
    return "it lives in a container; run gpuscope within that, as with `docker exec`";
  }
  if (os::owner_of(process) != ::geteuid()) {
    return "it could not write to another user's files; run gpuscope as the user who owns it";
  }
  if (os::thread_state(process, process) == 'T') {
    return "it is stopped; let it go on with `kill -CONT`";
  }
  const std::string recorder = std::filesystem::canonical(recorder_file());
  for (const Mapping& mapping : mappings) {
    if (is_library(mapping, {kRecorderName}) && mapping.path != recorder) {
      return "it has the recorder of another installation of gpuscope; use that one, or restart it";
    }
    if (is_library(mapping,
                   {"libToolsInjection", "libcuda-injection", "libsanitizer-collection"})) {
      return "one of Nsight's tools is profiling it; run it without";
    }
  }
  return std::nullopt;
}

std::string refusal_text(int error) {
  if (error == EAGAIN) {
    return fmt::format("none of its threads waits where that is safe; {}", kStartItInstead);
  }
  if (error == ENOTSUP) {
    return fmt::format("loading the recorder takes x86-64 with no shadow stack; {}",
                       kStartItInstead);
  }
  if (os::ptrace_scope() > 0) {
    return "this system lets only a parent trace a process; `sudo sysctl "
           "kernel.yama.ptrace_scope=0` or a container's `--cap-add SYS_PTRACE` would allow it";
  }
  return "the system does not let gpuscope trace it; end any debugger that does, or give the "
         "container `--cap-add SYS_PTRACE`";
}

std::optional<std::string> call_when_safe(int process, const os::RemoteCall& call) {
  const double deadline_s = os::monotonic_s() + kLongestLoadingS;
  std::optional<int> error = os::call_in_process(process, call);
  for (; error == EAGAIN && os::monotonic_s() < deadline_s;
       error = os::call_in_process(process, call)) {
    os::sleep_s(0.01);
  }
  return error ? std::optional(refusal_text(*error)) : std::nullopt;
}

}  // namespace

std::optional<std::string> start_recorder_in(int process, const recording::Settings& settings) {
  if (!os::kCanStopThreads) {
    return refusal_text(ENOTSUP);
  }
  const std::vector<Mapping> mappings = stacks::read_mappings(os::process_folder(process));
  if (std::optional<std::string> obstacle = obstacle_in(process, mappings)) {
    return obstacle;
  }
  if (const std::optional<int> refusal = os::refusal_to_read(process)) {
    return refusal_text(*refusal);
  }
  const std::optional<Address> signal_return = signal_return_in(process, mappings);
  const std::optional<Address> load =
      symbol_in(mappings, {"libc.so", "libc-2", "libdl.so", "libdl-2"}, "dlopen");
  if (!signal_return || !load) {
    return fmt::format("its C library is not glibc, or has been replaced; {}", kStartItInstead);
  }
  std::optional<Address> entry = entry_point_in(process);
  if (!entry) {
    if (auto refusal =
            call_when_safe(process, {*load, recorder_file(), RTLD_NOW, *signal_return})) {
      return refusal;
    }
    for (const double deadline_s = os::monotonic_s() + kLongestLoadingS;
         !entry && os::monotonic_s() < deadline_s && !os::has_ended(process, process);
         entry = entry_point_in(process)) {
      os::sleep_s(0.005);
    }
  }
  if (!entry) {
    return fmt::format("its loader did not take {:?}; {}", recorder_file().string(),
                       kStartItInstead);
  }
  return call_when_safe(process, {*entry, recording::to_text(settings), 0, *signal_return});
}

}  // namespace gpuscope::launcher
