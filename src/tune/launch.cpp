#include "tune/launch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os/clock.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "profiler/format/settings.hpp"
#include "profiler/launcher/job.hpp"
#include "tune/failure.hpp"
#include "tune/patcher.hpp"
#include "tune/sandbox/sandbox.hpp"

namespace gpuscope::tune {
namespace {

namespace fs = std::filesystem;

os::Variables without_trackers(const fs::path& folder) {
  return {{"WANDB_MODE", "disabled"},
          {"COMET_START_ONLINE", "0"},
          {"COMET_MODE", "OFFLINE"},
          {"COMET_OFFLINE_DIRECTORY", folder / "comet"},
          {"NEPTUNE_MODE", "debug"},
          {"CLEARML_OFFLINE_MODE", "1"},
          {"SWANLAB_MODE", "disabled"},
          {"MLFLOW_TRACKING_URI", fmt::format("file://{}/mlflow", folder.string())},
          {"MLFLOW_RUN_ID", std::nullopt},
          {"HF_HUB_DISABLE_TELEMETRY", "1"}};
}

// All runs share these, so that only the first pays for compiling.
os::Variables with_caches(const fs::path& folder) {
  return {{"PYTHONDONTWRITEBYTECODE", std::nullopt},
          {"PYTHONPYCACHEPREFIX", folder / "bytecode"},
          {"TORCHINDUCTOR_CACHE_DIR", folder / "inductor"},
          {"TRITON_CACHE_DIR", folder / "triton"},
          {"CUDA_CACHE_PATH", folder / "cuda"}};
}

std::optional<analysis::Diagnosis> diagnosis_of(const std::vector<fs::path>& files,
                                                const Diagnose& diagnose) try {
  return diagnose(files);
} catch (const Error&) {
  return std::nullopt;  // It has not used the GPU yet.
}

// Tells from a growing recording when a program's loop has run for long enough.
class LoopWatch {
 public:
  LoopWatch(fs::path recording, const Diagnose& diagnose)
      : recording_(std::move(recording)), diagnose_(&diagnose) {}

  bool has_lasted(double least_s) {
    constexpr std::int64_t kLeastSteps = 10;
    const double now_s = os::monotonic_s();
    if (now_s < std::max(next_look_s_, start_s_ + least_s)) {
      return false;
    }
    const std::optional<analysis::Diagnosis> so_far = diagnosis_of({recording_}, *diagnose_);
    // Looking takes a core from the program, so it may do so for a tenth of the time.
    next_look_s_ = now_s + std::max(1.0, 10 * (os::monotonic_s() - now_s));
    return so_far && so_far->step && so_far->step->traced() >= kLeastSteps &&
           static_cast<double>(so_far->step->count) * so_far->step->mean_ms >= 1e3 * least_s;
  }

 private:
  fs::path recording_;
  const Diagnose* diagnose_;
  double start_s_ = os::monotonic_s();
  double next_look_s_ = 0;
};

// Nothing if it was ended for being done.
std::optional<os::Ending> run_until(const std::vector<std::string>& command,
                                    const os::Program::Options& options,
                                    const std::function<bool()>& is_done) {
  os::Program program(command, options);
  std::optional<os::Ending> ending;
  while (!ending && !is_done()) {
    ending = program.wait(0.02);
  }
  program.kill();
  return ending;
}

}  // namespace

Launcher::Launcher(std::vector<std::string> command, bool has_network, Diagnose diagnose,
                   Listener listener)
    : command_(std::move(command)),
      has_network_(has_network),
      diagnose_(std::move(diagnose)),
      listener_(std::move(listener)) {}

os::Variables Launcher::variables_for(const Launch& how, const TrialFolder& messages) const {
  os::Variables variables = how.variables;
  variables.merge(without_trackers(folder() / "run"));
  variables.merge(with_caches(folder()));
  if (!has_network_) {
    variables.emplace("HF_HUB_OFFLINE", "1");  // Or it waits before it turns to its cache.
  }
  if (how.trial) {
    const std::string path = os::environment_variable("PYTHONPATH").value_or("");
    variables["PYTHONPATH"] = python_folder().string() + (path.empty() ? "" : ":" + path);
    variables["PYTHONHASHSEED"] = os::environment_variable("PYTHONHASHSEED").value_or("0");
    variables["GPUSCOPE_TRIAL"] = messages.variable_for(*how.trial);
  }
  return variables;
}

Launched Launcher::launch(const Launch& how) const {
  const double start_s = os::monotonic_s();
  const fs::path run = folder() / "run";
  const TrialFolder messages(run);
  const Sandbox sandbox({run / "output", {folder()}, how.files, has_network_});
  const os::Program::Options options{.variables = variables_for(how, messages),
                                     .passes_signals_on = false,
                                     .before_exec = [&] { sandbox.enter(); }};
  Launched launched;
  LoopWatch loop(run / recording::kFileName, diagnose_);
  bool is_stopped = false;
  const auto has_recorded_enough = [&] {
    // Loading or preparing its data can look like a loop, before a model's first step.
    constexpr double kWithPyTorchS = 30;
    return how.is_recorded && !messages.has_seen_steps() &&
           loop.has_lasted(messages.has_seen_pytorch() ? kWithPyTorchS : 2);
  };
  const auto is_done = [&] {
    listener_.on_wait();
    launched.reached_limit = os::monotonic_s() - start_s > how.limit_s;
    is_stopped = launched.reached_limit || os::stop_signal() != 0 || messages.has_enough_steps() ||
                 has_recorded_enough();
    return is_stopped;
  };
  std::optional<os::Ending> ending;
  if (how.is_recorded) {
    launcher::Job job{.command = command_, .folder = run, .program = options, .is_done = is_done};
    job.shapes = how.trial.has_value();
    job.on_hang_notice = listener_.on_hang_notice;
    std::vector<fs::path> files;
    ending = launcher::record(job, [&](const auto& captured) { files = captured.files; });
    launched.diagnosis = diagnosis_of(files, diagnose_);
  } else {
    ending = run_until(command_, options, is_done);
  }
  launched.wall_s = os::monotonic_s() - start_s;
  launched.report = messages.report();
  launched.last_output = tail_of(run / "output");
  launched.wanted_network = sandbox.refused_a_connection();
  if (messages.has_enough_steps()) {
    return launched;
  }
  if (os::stop_signal() != 0) {
    launched.failure = "was interrupted";
  } else if (launched.reached_limit) {
    launched.failure = fmt::format("hung, or was still not done after {:.0f} s", how.limit_s);
  } else if (!is_stopped && ending && (ending->status != 0 || ending->signal != 0)) {
    launched.failure = failure_of(*ending, launched.last_output);
  }
  return launched;
}

}  // namespace gpuscope::tune
