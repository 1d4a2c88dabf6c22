#include "profiler/launcher/running_job.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os/clock.hpp"
#include "base/os/files.hpp"
#include "base/os/other_process.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "profiler/launcher/folder.hpp"
#include "profiler/launcher/late_loading.hpp"
#include "profiler/launcher/recorder_settings.hpp"
#include "profiler/launcher/utilization_log.hpp"
#include "profiler/launcher/watcher.hpp"

namespace gpuscope::launcher {
namespace {

bool is_running(int process) { return !os::has_ended(process, process); }

// The driver starts threads of its own, which a forked worker does not inherit.
bool has_started_cuda(int process) {
  return std::ranges::any_of(os::threads_of(process), [&](int thread) {
    const std::string name =
        os::read_file(fmt::format("{}/task/{}/comm", os::process_folder(process), thread))
            .value_or("");
    return thread != process && name.starts_with("cuda");
  });
}

std::vector<int> processes_of(int root) {
  std::vector<int> tree = os::process_tree(root);
  std::erase(tree, ::getpid());
  return tree;
}

// The part of a recording that this process makes.
class LateRecording {
 public:
  LateRecording(const Job& job, const RunningJob& running, recording::Start start)
      : job_(&job),
        card_users_(running.with_cuda),
        settings_(settings_of(job, start)),
        hang_watch_(job.on_hang_notice),
        watcher_(settings_, running.command, std::nullopt, card_users_, hang_watch_, job.on_name),
        log_(std::in_place, job.folder / kLogName, origin_s_, &card_users_,
             &hang_watch_.card_loads()),
        processes_([root = running.process] { return processes_of(root); }) {}

  const recording::Settings& settings() const { return settings_; }
  Watcher& watcher() { return watcher_; }

  void watch_until(const std::function<bool()>& is_done) {
    while (!is_done()) {
      os::sleep_s(watcher_.look(processes_));
    }
  }

  Captured finish() {
    constexpr double kLongestEndingS = 4;
    watcher_.end_recorders();
    watch_until([&, deadline_s = os::monotonic_s() + kLongestEndingS] {
      return watcher_.recorders_are_done(processes_) || os::monotonic_s() > deadline_s;
    });
    Captured captured{{job_->folder / recording::kFileName}};
    add_log(log_, job_->folder, captured);
    if (const std::optional<std::string> warning = watcher_.close(std::nullopt)) {
      captured.warnings.push_back(*warning);
    }
    return captured;
  }

 private:
  const Job* job_;
  CardUsers card_users_;
  double origin_s_ = os::monotonic_s();
  recording::Settings settings_;
  HangWatch hang_watch_;
  Watcher watcher_;
  std::optional<UtilizationLog> log_;
  ProcessList processes_;
};

}  // namespace

RunningJob find_running_job(int process, bool may_use_no_gpu) {
  if (!is_running(process)) {
    throw UsageError(
        fmt::format("there is no process {}, or it has ended; within a container, give the id that "
                    "it has there",
                    process));
  }
  if (os::owner_of(process) != ::geteuid() && os::refusal_to_read(process)) {
    throw UsageError(
        fmt::format("process {} is another user's; run gpuscope as that user", process));
  }
  RunningJob job{process,
                 split(os::read_file(os::process_folder(process) + "/cmdline").value_or(""),
                       std::string_view("\0", 1))};
  std::ranges::copy_if(processes_of(process), std::back_inserter(job.with_cuda), has_started_cuda);
  if (job.with_cuda.empty() && !may_use_no_gpu) {
    throw UsageError(fmt::format(
        "neither process {} nor any of its children has started CUDA; `nvidia-smi` lists those "
        "that have",
        process));
  }
  return job;
}

Captured record_running(const Job& job, const RunningJob& running) {
  LateRecording recording(job, running, recording::Start::attached);
  for (const int process : running.with_cuda) {
    recording.watcher().join(process);
    const auto obstacle = start_recorder_in(process, recording.settings());
    if (!obstacle) {
      recording.watcher().await_recorder(process);
    } else if (is_running(process)) {
      recording.watcher().warn(fmt::format(
          "process {} is seen from outside alone, by its stacks and the card's sensors, as {}",
          process, *obstacle));
    }
  }
  const double end_s = os::monotonic_s() + static_cast<double>(recording.settings().to_ns) / 1e9;
  bool has_ended = false;
  recording.watch_until([&] {
    has_ended = std::ranges::none_of(running.with_cuda, is_running);
    return has_ended || os::stop_signal() != 0 || os::monotonic_s() >= end_s;
  });
  if (has_ended) {
    recording.watcher().warn("the program ended while it was recorded; how is not known");
  }
  return recording.finish();
}

Captured record_block(const Job& job, RunningJob running, const Block& block) {
  const int process = running.process;
  std::erase_if(running.with_cuda, [&](int one) { return one != process; });
  LateRecording recording(job, running, recording::Start::block);
  block.begin(recording::to_text(recording.settings()));
  std::optional<std::map<std::string, std::string>> names;
  recording.watch_until([&] {
    names = block.ending();
    return names || !is_running(process) || os::stop_signal() != 0;
  });
  for (const auto& [file, name] : names.value_or(std::map<std::string, std::string>{})) {
    recording.watcher().rename_source(file, name);
  }
  return recording.finish();
}

}  // namespace gpuscope::launcher
