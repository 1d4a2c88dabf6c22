#include "profiler/launcher/job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/on_exit.hpp"
#include "base/os/clock.hpp"
#include "base/os/process.hpp"
#include "base/os/scratch.hpp"
#include "base/os/tool.hpp"
#include "base/text.hpp"
#include "profiler/format/settings.hpp"
#include "profiler/launcher/card_users.hpp"
#include "profiler/launcher/folder.hpp"
#include "profiler/launcher/program_secrets.hpp"
#include "profiler/launcher/recorder_settings.hpp"
#include "profiler/launcher/utilization_log.hpp"
#include "profiler/launcher/watcher.hpp"

namespace gpuscope::launcher {
namespace {

namespace fs = std::filesystem;

constexpr double kAnHourS = 3600;

double in_s(std::int64_t time_ns) { return static_cast<double>(time_ns) / 1e9; }

// Whether the program is still running at that time.
bool runs_until(os::Program& program, double deadline_s) {
  return !program.wait(deadline_s - os::monotonic_s());
}

os::Ending wait_for_end(os::Program& program) {
  for (;;) {
    if (const std::optional<os::Ending> ending = program.wait(kAnHourS)) {
      return *ending;
    }
  }
}

// Gives those of the program's processes that still run after so long.
std::vector<int> outlasting(os::Program& program, double most_s) {
  const double deadline_s = os::monotonic_s() + most_s;
  std::vector<int> left = program.processes();
  for (; !left.empty() && os::monotonic_s() < deadline_s; left = program.processes()) {
    if (program.wait(0.02)) {
      os::sleep_s(0.02);
    }
  }
  return left;
}

// All are told, as a shell script dies of SIGTERM without passing it on.
void stop_program(os::Program& program) {
  constexpr double kGraceS = 10;
  for (const int process : program.processes()) {
    ::kill(process, SIGTERM);
  }
  for (const int process : outlasting(program, kGraceS)) {
    ::kill(process, SIGKILL);
  }
  wait_for_end(program);
}

bool runs_until_window(os::Program& program, const Job& job, double origin_s, Watcher& watcher) {
  if (!job.follows_marks) {
    return job.delay_ns == 0 || runs_until(program, origin_s + in_s(job.delay_ns));
  }
  while (!watcher.has_seen_mark() && !program.wait(0.005)) {
  }
  return watcher.has_seen_mark();
}

void watch_window(os::Program& program, const Job& job, double end_s, Watcher& watcher) {
  const ProcessList processes = [&] { return program.processes(); };
  while (os::monotonic_s() < end_s && !program.wait(watcher.look(processes)) &&
         !(job.is_done && job.is_done()) && !watcher.marked_recorders_are_done()) {
    watcher.note_interrupts(program.interrupts());
  }
  watcher.note_interrupts(program.interrupts());
}

void await_recorders(os::Program& program, Watcher& watcher) {
  const double latest_s = os::monotonic_s() + 3;
  while (os::monotonic_s() < latest_s && !program.wait(0.05) &&
         !watcher.recorders_are_done([&] { return program.processes(); })) {
  }
}

// Waiting for them all could take for ever: one may be a server that the program started.
void warn_of_survivors(os::Program& program, const Job& job, Captured& captured) {
  if (const std::vector<int> left = outlasting(program, 1); !left.empty()) {
    captured.warnings.push_back(fmt::format(
        "the command ended and left {} running; what they do on the GPU is still recorded, "
        "for `gpuscope analyze {}` to read when they are done",
        left.size() == 1 ? "a process" : fmt::format("{} processes", left.size()),
        job.folder.string()));
  }
}

std::vector<std::string> under_nsys(const Job& job, const fs::path& report) {
  std::vector<std::string> words{
      require_nsys().string(),  "profile",
      "--trace=cuda,nvtx",      "--cuda-graph-trace=node",
      "--sample=none",          "--cpuctxsw=none",
      "--force-overwrite=true", "--output=" + fs::absolute(report).string()};
  // It counts in whole seconds.
  const auto whole_s = [](std::int64_t time_ns) { return (time_ns + 999'999'999) / 1'000'000'000; };
  if (job.delay_ns > 0) {
    words.push_back(fmt::format("--delay={}", whole_s(job.delay_ns)));
  }
  if (job.duration_ns) {
    words.push_back(fmt::format("--duration={}", whole_s(*job.duration_ns)));
    words.emplace_back(job.stops ? "--kill=sigterm" : "--kill=none");
  }
  if (job.follows_marks) {
    words.emplace_back("--capture-range=cudaProfilerApi");
    words.emplace_back(job.stops ? "--kill=sigterm" : "--capture-range-end=stop");
  }
  words.insert(words.end(), job.command.begin(), job.command.end());
  return words;
}

}  // namespace

void add_log(std::optional<UtilizationLog>& log, const fs::path& folder, Captured& captured) {
  if (log) {
    std::ranges::copy(log->stop(), std::back_inserter(captured.warnings));
  }
  if (std::error_code absent; fs::exists(folder / kLogName, absent)) {
    captured.files.push_back(folder / kLogName);
  }
}

fs::path require_nsys() {
  const std::optional<fs::path> nsys = os::find_nvidia_tool("nsys");
  if (!nsys) {
    throw UsageError(
        "--nsys needs Nsight Systems, and nsys was not found; install it, or leave the flag out to "
        "use gpuscope's own recorder");
  }
  return *nsys;
}

os::Ending record(const Job& job, const OnCaptured& on_captured) {
  CardUsers card_users(job.rank.has_value());
  const double origin_s = os::monotonic_s();
  const recording::Settings settings = settings_of(job, recording::Start::launched);
  os::Program::Options options = job.program;
  options.variables.merge(injecting(settings));
  HangWatch hang_watch(job.on_hang_notice);
  Watcher watcher(settings, job.command, job.rank, card_users, hang_watch, job.on_name);
  // A recording of nothing would later pass for one of an unused GPU.
  bool has_begun = false;
  const OnExit tidy([&] {
    if (!has_begun) {
      output::remove(settings.file, output::Format::recording);
    }
  });
  std::optional<os::Program> running(std::in_place, job.command, options);
  os::Program& program = *running;

  Captured captured{{job.folder / recording::kFileName}};
  std::optional<UtilizationLog> log;
  std::optional<os::Ending> ending;
  try {
    if (runs_until_window(program, job, origin_s, watcher)) {
      has_begun = true;
      log.emplace(job.folder / kLogName, origin_s, &card_users, &hang_watch.card_loads());
      watch_window(program, job, origin_s + in_s(settings.to_ns), watcher);
      add_log(log, job.folder, captured);
    } else {
      captured = {
          {},
          {fmt::format("the program ended before {}, so nothing was recorded",
                       job.follows_marks ? "it called cudaProfilerStart" : "--delay had passed")}};
    }
    if (!job.is_done && !job.follows_marks) {
      await_recorders(program, watcher);
    }
    if (has_begun && program.wait(0)) {
      warn_of_survivors(program, job, captured);
    }
    ending = program.wait(0);
    if (const std::optional<std::string> warning = watcher.close(ending)) {
      captured.warnings.push_back(*warning);
    }
  } catch (const std::exception& error) {
    captured.warnings.push_back(fmt::format("the recording stopped: {}", error.what()));
  }

  if (job.is_done) {
    program.kill();
    ending = ending.value_or(os::Ending{});
  } else if (!ending && job.stops) {
    stop_program(program);
    ending = os::Ending{};
  }
  if (!ending) {
    on_captured(captured);
    ending = wait_for_end(program);
    watcher.add_ending(*ending);
    captured.is_update = true;
  }
  // From here on a signal is meant for this process.
  running.reset();
  on_captured(captured);
  return *ending;
}

os::Ending record_with_nsys(const Job& job, const OnCaptured& on_captured) {
  const double origin_s = os::monotonic_s();
  const os::ScratchFolder scratch;
  const bool is_kept = !ProgramSecrets(job.command).likely();
  const fs::path report = (is_kept ? job.folder : scratch.path()) / kNsysName;
  std::optional<os::Program> nsys(std::in_place, under_nsys(job, report), job.program);
  std::optional<UtilizationLog> log;
  if (job.delay_ns == 0 || runs_until(*nsys, origin_s + in_s(job.delay_ns))) {
    log.emplace(job.folder / kLogName, origin_s);
  }
  const os::Ending ending = wait_for_end(*nsys);
  nsys.reset();
  Captured captured;
  add_log(log, job.folder, captured);
  if (std::error_code absent; fs::exists(report, absent)) {
    captured.files.insert(captured.files.begin(), report);
  } else {
    captured.warnings.emplace_back("nsys left no report; its own messages above may say why");
  }
  // It passes on the signal with which it stopped the program.
  const bool was_stopped =
      job.stops && (ending.status == 128 + SIGTERM || ending.signal == SIGTERM);
  // After --duration, nsys ends before the program does.
  if (!was_stopped && (!job.duration_ns || ending.status != 0 || ending.signal != 0)) {
    captured.ending = ending;
  }
  on_captured(captured);
  return was_stopped ? os::Ending{} : ending;
}

}  // namespace gpuscope::launcher
