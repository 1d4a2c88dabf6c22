// No kernel ran, or next to none beside the CPU's own matmuls.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/logs/active_time.hpp"
#include "analysis/phases/bursts.hpp"
#include "analysis/rules/evidence.hpp"
#include "base/text.hpp"
#include "base/units.hpp"

namespace gpuscope::analysis::rules::gpu_unused {
namespace {

constexpr Advice kMove{
    "Move the model and its inputs with .to(\"cuda\"); if torch.cuda.is_available() is False, "
    "install a CUDA build of PyTorch",
    "Install jax[cuda] and unset JAX_PLATFORMS, until jax.devices() lists the GPU",
    "Install tensorflow[and-cuda], until tf.config.list_physical_devices('GPU') lists the GPU, and "
    "remove any tf.device('/CPU:0')",
    "Check that the program's model and data are placed on the GPU, and that CUDA_VISIBLE_DEVICES "
    "does not hide it"};

constexpr Advice kMoveOnRocm{
    "Move the model and its inputs with .to(\"cuda\"), which is also ROCm's name for the GPU",
    "Install JAX's ROCm plugin and unset JAX_PLATFORMS, until jax.devices() lists the GPU",
    "Install tensorflow-rocm, and remove any tf.device('/CPU:0')",
    "Check that the program's model and data are placed on the GPU, and that HIP_VISIBLE_DEVICES "
    "does not hide it"};

bool is_heavy_math(std::string_view name) {
  return contains_any(name, {"aten::mm", "aten::addmm", "aten::bmm", "aten::mkldnn_",
                             "aten::_slow_conv", "_for_cpu"});
}

// TensorFlow's wrappers around its operators.
bool is_executor(std::string_view name) {
  return contains_any(name, {"ExecutorState::", "EagerExecute", "EagerLocalExecute",
                             "EagerKernelExecute", "TFE_", "KernelAndDevice", "FunctionRun"});
}

std::string fix_for(const Run& run) {
  const std::optional<trace::Recorded>& recorded = run.timeline->recorded;
  const trace::Recorded::Ending ending =
      recorded && !recorded->began_late ? recorded->ending : trace::Recorded::Ending{};
  const std::string move = (run.kernels.is_amd() ? kMoveOnRocm : kMove).in(run.framework);
  std::string first;
  if (ending.status != 0) {
    first = fmt::format("The program failed with status {}, so fix that first", ending.status);
  } else if (ending.signal != 0) {
    first = fmt::format("Signal {} ended the program, so let it run on if it was still starting",
                        ending.signal);
  } else if (ending.outside_window) {
    first = "If the window missed the program's loop, move it with --delay and --duration";
  }
  return first.empty() ? move : fmt::format("{}. Otherwise: {}", first, move);
}

struct HostMath {
  Intervals on_the_cpu;
  std::pair<Ns, const trace::Range*> heaviest;  // An operator's time, and one call of it.
};

// Beside kernels, only heavy math that launches nothing counts.
HostMath host_math(const trace::Timeline& timeline, bool has_kernels) {
  std::map<trace::NameId, Intervals> operators;
  std::pair<Ns, const trace::Range*> heaviest{0, nullptr};
  Intervals on_the_cpu;
  for (const trace::Range& range : timeline.ranges) {
    if (range.kind != trace::RangeKind::operation && range.kind != trace::RangeKind::annotation) {
      continue;
    }
    if (has_kernels) {
      const auto next_call =
          std::ranges::lower_bound(timeline.calls, range.start_ns, {}, &trace::Call::start_ns);
      if (range.length_ns() < 100 * trace::kMicrosecond ||
          !is_heavy_math(timeline.names[range.name]) ||
          (next_call != timeline.calls.end() && next_call->start_ns < range.end_ns)) {
        continue;
      }
    }
    on_the_cpu.add(range);
    // One operator may run on several threads at once.
    Intervals& own = operators[range.name];
    own.add(range);
    if (own.total_ns() > heaviest.first && !is_executor(timeline.names[range.name])) {
      heaviest = {own.total_ns(), heaviest.second != nullptr && heaviest.second->name == range.name
                                      ? heaviest.second
                                      : &range};
    }
  }
  return {std::move(on_the_cpu), heaviest};
}

struct BusiestLine {
  std::optional<Where> where;
  Ns time_ns = 0;  // Of all lines.
};

// Where a recorded program was after the GPU's last work. Importing is not its work.
BusiestLine busiest_line(const Run& run, const trace::Recorded& recorded,
                         const RecordedLines& lines) {
  const Ns from_ns = run.timeline->activities.empty() ? 0 : run.timeline->activities.back().end_ns;
  std::map<std::uint32_t, Ns> stacks;
  for (const trace::StackSample& sample : recorded.stack_samples) {
    if (sample.thread == lines.main_thread() && sample.at_ns >= from_ns &&
        !run.requests.at(sample.thread, sample.at_ns)) {
      stacks[sample.stack] += recorded.sample_period_ns;
    }
  }
  BusiestLine busiest;
  std::map<Where, Ns> wheres;
  for (Ns most_ns = 0; const auto& [id, time_ns] : stacks) {
    std::vector<const trace::Range*> stack;
    lines.append_frames(id, stack);
    const std::optional<Where> where = run.stacks.where_in(stack);
    if (where && std::ranges::none_of(stack, [&](const trace::Range* frame) {
          return contains_any(run.timeline->names[frame->name], {"importlib._bootstrap"});
        })) {
      busiest.time_ns += time_ns;
      wheres[*where] += time_ns;
      if (wheres[*where] > most_ns) {
        most_ns = wheres[*where];
        busiest.where = where;
      }
    }
  }
  return busiest;
}

std::optional<Finding> find_in_timeline(const Run& run, bool was_cut_off_in_a_loop) {
  const trace::Timeline& timeline = *run.timeline;
  Intervals computing;
  for (const trace::Activity& activity : timeline.activities) {
    if (activity.computes()) {
      computing.add(activity);
    }
  }
  const bool has_kernels = std::ranges::any_of(timeline.activities, &trace::Activity::computes);
  // A few stray kernels do not make a program one that uses the GPU.
  if (computing.total_ns() > timeline.end_ns / 500) {
    return std::nullopt;
  }
  // A program that only copies is bound by its copies.
  if (!has_kernels && std::ranges::any_of(timeline.activities, [&](const trace::Activity& copy) {
        return copy.length_ns() > timeline.end_ns / 100;
      })) {
    return std::nullopt;
  }
  const auto [on_the_cpu, heaviest] = host_math(timeline, has_kernels);
  const BusiestLine line = timeline.recorded
                               ? busiest_line(run, *timeline.recorded, *run.stacks.recorded())
                               : BusiestLine{};
  // Its few kernels only showed that there is a GPU.
  const bool goes_on_without =
      has_kernels && !was_cut_off_in_a_loop && line.time_ns > 1000 * trace::kMillisecond &&
      !is_in_bursts(timeline) &&
      line.time_ns > 5 * (timeline.activities.back().end_ns - timeline.activities.front().start_ns);
  if (has_kernels && !goes_on_without && 2 * on_the_cpu.total_ns() < timeline.end_ns) {
    return std::nullopt;
  }
  Finding finding =
      new_finding(Cause::gpu_unused, 1 - static_cast<double>(computing.total_ns()) /
                                             static_cast<double>(std::max<Ns>(1, timeline.end_ns)));
  finding.evidence = fmt::format(
      "{} in the {} of the capture",
      has_kernels
          ? fmt::format("Kernels ran for {}", format_duration(trace::seconds(computing.total_ns())))
          : "No kernel ran",
      format_duration(trace::seconds(timeline.end_ns)));
  if (const trace::Range* const range = heaviest.second) {
    const std::string name = shortened(timeline.names[range->name], 90);
    finding.place = "in " + name;
    finding.where = run.stacks.where_in(
        run.stacks.user_stack_at(range->thread, range->start_ns + range->length_ns() / 2));
    finding.evidence += fmt::format(", while {} took {} on the CPU", name,
                                    format_duration(trace::seconds(heaviest.first)));
  }
  finding.where = line.where ? line.where : finding.where;
  finding.fix = fix_for(run);
  return finding;
}

// A desktop, or a process that has only started CUDA, holds less.
constexpr double kLeastLoadedBytes = 1.5 * kGiB;

// Some virtual machines report no utilization but 0. No idle card draws most of its limit.
bool draws_power_for_work(const LogPart& log) {
  const std::optional<double> rated_w = facts_of({log.log().name}).power_w;
  std::size_t working = 0;
  for (std::size_t at = 0; at < log.size(); ++at) {
    const double limit_w = std::max(log[at].power_limit_w.value_or(0), rated_w.value_or(0));
    working += limit_w > 0 && log[at].power_w > 0.6 * limit_w ? 1 : 0;
  }
  return 2 * working > log.size();
}

std::optional<Finding> find_in_logs(std::span<const LogPart> logs) {
  std::int64_t samples = 0;
  double mean = 0;
  std::optional<double> used_bytes;
  for (const LogPart& log : logs) {
    // A card in MIG mode reports no utilization, and may be the one that does the work.
    if (!is_idle_throughout(log) || log.log().is_lost || draws_power_for_work(log)) {
      return std::nullopt;
    }
    samples += static_cast<std::int64_t>(log.measured());
    mean += log.mean(&trace::Sample::utilization).value_or(0) / static_cast<double>(logs.size());
    used_bytes = std::max(used_bytes, log.most(&trace::Sample::used_bytes));
  }
  Finding finding = new_finding(Cause::gpu_unused, 1 - mean);
  finding.evidence = fmt::format("Utilization averages {} over {}", format_percent(mean),
                                 counted(samples, "sample"));
  if (used_bytes >= kLeastLoadedBytes) {
    finding.title = "A program holds the GPU's memory but runs nothing on it";
    finding.evidence +=
        fmt::format(", with up to {} in use", format_bytes(std::llround(used_bytes.value_or(0))));
    finding.fix =
        "Find the process with `nvidia-smi`, and see what it waits for with `py-spy dump --pid "
        "PID`: its data, another rank or a lock. If it is left over from an earlier run, end it";
    finding.caveat =
        "A log cannot tell a hung job from a server or a notebook that waits for work, which is no "
        "fault";
    return finding;
  }
  finding.fix = kMove.in(Framework::cuda);
  finding.caveat = "A log cannot show whether the program was running at the time";
  if (!used_bytes) {
    *finding.caveat += "; memory.used in it would tell an empty card from a job that hangs";
  }
  return finding;
}

// How long the card is idle at the end of the log while it still holds a program's memory.
double loaded_idle_tail_s(const LogPart& log) {
  std::size_t first = log.size();
  while (first > 0 && log[first - 1].utilization == 0.0 &&
         log[first - 1].used_bytes >= kLeastLoadedBytes) {
    --first;
  }
  return first == log.size() ? 0
                             : log[log.size() - 1].at_s.value_or(0) - log[first].at_s.value_or(0);
}

std::optional<std::string> warn(const Evidence& evidence) {
  // Saving a checkpoint or starting an epoch seldom takes longer.
  constexpr double kLongestPauseS = 120;
  for (const LogPart& log : evidence.logs_alone) {
    if (is_idle_throughout(log) && draws_power_for_work(log)) {
      return fmt::format(
          "GPU {} reports no utilization but draws the power of a working card, so that reading "
          "may be wrong; record a trace to tell",
          log.log().device);
    }
    if (const double idle_s = loaded_idle_tail_s(log); idle_s > kLongestPauseS) {
      return fmt::format(
          "GPU {} runs nothing for the last {} of the log while its memory stays in use, as when a "
          "job hangs or waits; `py-spy dump --pid PID` shows where",
          log.log().device, format_duration(idle_s));
    }
  }
  return std::nullopt;
}

// What follows its steps may be a hang, which says nothing of where the model is.
bool was_cut_off_in_a_loop(const Evidence& evidence) {
  constexpr std::size_t kFewestSteps = 20;
  return evidence.trace != nullptr && !evidence.trace->last_states.empty() &&
         evidence.device != nullptr && evidence.device->steady.steps.size() >= kFewestSteps;
}

std::optional<Finding> find(const Evidence& evidence) {
  const std::optional<Finding> finding =
      evidence.run == nullptr || evidence.kernels_ran_alone
          ? std::nullopt
          : find_in_timeline(*evidence.run, was_cut_off_in_a_loop(evidence));
  return finding || evidence.logs_alone.empty() ? finding : find_in_logs(evidence.logs_alone);
}

}  // namespace

constinit const Rule kRule{
    .name = "gpu-unused",
    .title = "The work does not run on the GPU",
    .needs = Needs::any_capture,
    .is_exclusive = true,
    .find = find,
    .warn = warn,
};

}  // namespace gpuscope::analysis::rules::gpu_unused
