#include <fmt/format.h>

#include <memory>

#include "base/os/launcher.hpp"
#include "base/os/process.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "cli/block_caller.hpp"
#include "cli/commands.hpp"
#include "cli/diagnosing.hpp"
#include "cli/profile_report.hpp"
#include "cli/values.hpp"
#include "profiler/launcher/folder.hpp"
#include "profiler/launcher/job.hpp"
#include "profiler/launcher/program_secrets.hpp"
#include "profiler/launcher/running_job.hpp"
#include "profiler/launcher/source_snapshot.hpp"

namespace gpuscope::cli {
namespace {

struct ProfileArguments {
  std::vector<std::string> command;
  std::optional<std::string> out;
  std::optional<std::string> delay;
  std::optional<std::string> duration;
  std::optional<std::string> capture_range;
  std::optional<int> pid;
  bool is_block = false;
  bool stop = false;
  bool full = false;
  bool no_shapes = false;
  bool no_source = false;
  bool kernels = false;
  bool nsys = false;
  std::optional<os::Rank> rank = os::launched_rank();
  // Standard output is the program's.
  OutputFlags flags{.tables_to_errors = true};
};

launcher::Job job_of(const ProfileArguments& arguments) {
  launcher::Job job{arguments.command,
                    {},
                    parse_time("--delay", arguments.delay).value_or(0),
                    parse_time("--duration", arguments.duration),
                    arguments.full,
                    arguments.stop,
                    {.output_to_errors = arguments.flags.json},
                    arguments.rank,
                    !arguments.no_shapes,
                    arguments.capture_range.has_value()};
  if (job.follows_marks && (arguments.delay || arguments.duration)) {
    throw UsageError(
        "--capture-range lets the program choose the window; leave --delay and --duration out");
  }
  if (job.command.empty() && !arguments.pid) {
    throw UsageError("name the program after --, as in `gpuscope profile -- python train.py`");
  }
  if (job.duration_ns == 0) {
    throw UsageError("--duration must be more than 0");
  }
  if (job.stops && !job.duration_ns && !job.follows_marks) {
    throw UsageError("--stop ends the program when the window closes; give --duration too");
  }
  if (arguments.kernels && (job.duration_ns || job.follows_marks) && !job.stops) {
    throw UsageError(
        "--kernels runs the program a second time, which must not be beside the first; add --stop");
  }
  if (arguments.kernels && arguments.rank) {
    throw UsageError(
        "--kernels runs the program a second time, which one rank of a job cannot do; "
        "use it on a run of one process");
  }
  return job;
}

std::filesystem::path top_folder(const ProfileArguments& arguments) {
  if (arguments.out) {
    return *arguments.out;
  }
  // The ranks do not talk to each other, so they could not agree on a date.
  if (const std::optional<os::Rank>& rank = arguments.rank) {
    return "gpuscope-results/job" + (rank->job ? "_" + *rank->job : "");
  }
  return output::new_results_folder("gpuscope-results");
}

void warn_of_secrets(const ProfileArguments& arguments, Console& console) {
  if (!arguments.nsys && !arguments.kernels) {
    return;
  }
  if (const launcher::ProgramSecrets secrets(arguments.command); secrets.likely()) {
    console.warn(fmt::format(
        "Nsight's own report will not be kept, as it would hold {}; run without that to keep it",
        secrets.likely().value_or("")));
  }
}

void refuse_what_needs_a_start(const ProfileArguments& arguments) {
  for (const auto& [what, is_given] : {std::pair{"a command", !arguments.command.empty()},
                                       {"--delay", arguments.delay.has_value()},
                                       {"--stop", arguments.stop},
                                       {"--kernels", arguments.kernels},
                                       {"--nsys", arguments.nsys},
                                       {"--capture-range", arguments.capture_range.has_value()}}) {
    if (is_given) {
      throw UsageError(fmt::format(
          "--pid records a process as it runs, and cannot go with {}; leave one of them out",
          what));
    }
  }
}

void warn_of_earlier_run(const launcher::RunFolder& folder, Console& console) {
  if (const std::optional<std::filesystem::path>& earlier = folder.earlier_run()) {
    console.warn(fmt::format("the earlier run's files are now in {:?}", earlier->string()));
  }
}

int run_attached(ProfileArguments arguments, int process) {
  refuse_what_needs_a_start(arguments);
  arguments.rank.reset();
  if (!arguments.duration && !arguments.is_block) {
    arguments.duration = "10s";
  }
  launcher::Job job = job_of(arguments);
  const launcher::RunningJob running = launcher::find_running_job(process, arguments.is_block);
  Console console;
  const launcher::RunFolder folder(top_folder(arguments), std::nullopt);
  job.folder = folder.path();
  warn_of_earlier_run(folder, console);
  folder.require_room(/*with_nsys=*/false, /*with_counters=*/false, !arguments.no_source);
  std::optional<launcher::SourceSnapshot> source;
  if (!arguments.no_source) {
    source.emplace(running).follow(job);
  }
  job.on_hang_notice = [&](const launcher::HangNotice& notice) { say_of_hang(notice, console); };
  os::catch_stop_signals();
  if (!arguments.is_block) {
    console.note(fmt::format("Recording process {} for {}. Ctrl-C ends that sooner.\n", process,
                             arguments.duration.value_or("")));
  }
  const launcher::Captured captured =
      arguments.is_block ? launcher::record_block(job, running, block_of_caller(job.folder))
                         : launcher::record_running(job, running);
  ReportFolders report_folders(job, console);
  return diagnose_job(job, captured, arguments.kernels, source, arguments.flags, report_folders,
                      console)
             ? kExitDone
             : kExitBadUsage;
}

int run(const ProfileArguments& arguments) {
  if (arguments.pid) {
    return run_attached(arguments, *arguments.pid);
  }
  launcher::Job job = job_of(arguments);
  Console console;
  os::Ending ending;
  try {
    std::optional<launcher::RunFolder> folder;
    const auto claim_folder = [&]() -> launcher::RunFolder& {
      job.folder = folder.emplace(top_folder(arguments), arguments.rank).path();
      warn_of_earlier_run(*folder, console);
      return *folder;
    };
    // An earlier run must not pass for one that cannot start. But that one needs no new folder.
    if (std::error_code absent; arguments.out && std::filesystem::exists(*arguments.out, absent)) {
      claim_folder();
    }
    os::find_program(job.command.front());
    if (arguments.nsys) {
      launcher::require_nsys();
    }
    (folder ? *folder : claim_folder())
        .require_room(arguments.nsys, arguments.kernels, !arguments.no_source);
    std::optional<launcher::SourceSnapshot> source;
    if (!arguments.no_source) {
      source.emplace(job.command).follow(job);
    }
    warn_of_secrets(arguments, console);
    ReportFolders report_folders(job, console);
    job.on_hang_notice = [&](const launcher::HangNotice& notice) { say_of_hang(notice, console); };
    ending = (arguments.nsys ? launcher::record_with_nsys : launcher::record)(
        job, [&](const launcher::Captured& captured) {
          diagnose_job(job, captured, arguments.kernels, source, arguments.flags, report_folders,
                       console);
        });
  } catch (const os::CannotRun& error) {
    return refuse_command(job.command.front(), error, console);
  }
  if (ending.signal != 0) {
    os::end_by_signal(ending.signal);
  }
  return ending.status;
}

}  // namespace

Run declare_profile(CLI::App& command, const std::vector<std::string>& program) {
  const auto arguments = std::make_shared<ProfileArguments>();
  command.usage("gpuscope profile [OPTIONS] -- CMD…");
  command
      .add_option("--out", arguments->out,
                  "Where the recording and the report go (default: a new folder in "
                  "gpuscope-results)")
      ->type_name("DIR");
  command
      .add_option("--delay", arguments->delay, "Start this long after the program, as in 90s or 5m")
      ->type_name("TIME");
  command
      .add_option("--duration", arguments->duration,
                  "Record for this long, write the report, and let the program run on")
      ->type_name("TIME");
  command
      .add_option("--pid", arguments->pid,
                  "Record this running process and its children, for --duration (default: 10s)")
      ->type_name("PID");
  command
      .add_option(
          "--capture-range", arguments->capture_range,
          "cudaProfilerApi: record from the program's cudaProfilerStart to its cudaProfilerStop")
      ->type_name("RANGE")
      ->check([](const std::string& range) {
        return range == "cudaProfilerApi" ? "" : "it can only be cudaProfilerApi";
      });
  // For the Python package alone.
  command.add_flag("--block", arguments->is_block)->group("");
  command.add_flag("--stop", arguments->stop, "End the program when the window closes");
  command.add_flag("--full", arguments->full, "Trace every launch, and not bursts of them");
  command.add_flag("--no-shapes", arguments->no_shapes, "Do not record operators and their shapes");
  command.add_flag("--no-source", arguments->no_source,
                   "Keep the program's source out of the page, and save none");
  command.add_flag("--kernels", arguments->kernels,
                   "Run the program again under Nsight Compute, for its heaviest kernels");
  command.add_flag("--nsys", arguments->nsys, "Record with Nsight Systems, and keep its report");
  arguments->flags.declare_display(command);
  command.footer(
      "Examples:\n"
      "  gpuscope profile -- python train.py\n"
      "  gpuscope profile --delay 5m --duration 30s -- torchrun --nproc-per-node 8 train.py\n"
      "  gpuscope profile --pid 4242 --duration 10s\n"
      "  gpuscope profile --kernels --out before -- ./solver input.dat");
  return [arguments, &program] {
    arguments->command = program;
    return run(*arguments);
  };
}

}  // namespace gpuscope::cli
