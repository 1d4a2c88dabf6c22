#include "tune/tune.hpp"

#include <fmt/format.h>

#include <memory>

#include "base/on_exit.hpp"
#include "base/os/clock.hpp"
#include "base/os/launcher.hpp"
#include "base/os/process.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "cli/diagnosing.hpp"
#include "cli/values.hpp"
#include "render/documents/tuning.hpp"
#include "render/json/tuning.hpp"

namespace gpuscope::cli {
namespace {

constexpr std::string_view kPatchName = "tune.patch";

struct TuneArguments {
  std::optional<std::string> out;
  std::optional<std::string> budget = "10m";
  bool exact = false;
  bool network = false;
  OutputFlags flags;
};

tune::Options options_of(const TuneArguments& arguments, const std::vector<std::string>& command,
                         Console& console) {
  const double budget_s =
      static_cast<double>(parse_time("--budget", arguments.budget).value_or(0)) / 1e9;
  if (command.empty()) {
    throw UsageError("name the program after --, as in `gpuscope tune -- python train.py`");
  }
  if (budget_s == 0) {
    throw UsageError("--budget must be more than 0");
  }
  if (const std::optional<os::Rank> rank = os::launched_rank(); rank && rank->count > 1) {
    throw UsageError(
        "one rank of a job cannot run its program again; put the launcher after --, as in "
        "`gpuscope tune -- torchrun train.py`");
  }
  const auto show = [&console, start_s = os::monotonic_s(),
                     shown = std::string()](const std::string& purpose) mutable {
    std::string line = fmt::format("{:>4.0f} s  {}", os::monotonic_s() - start_s, purpose);
    if (line != shown) {
      console.show_progress(shown = std::move(line));
    }
  };
  return {command,
          budget_s,
          arguments.exact,
          arguments.network,
          [&console](const std::vector<std::filesystem::path>& files) {
            return diagnose_captures(load_captures(files, {}, console), {}).diagnosis;
          },
          show,
          [&console](const tune::Trial& trial) {
            console.note(printable(render::progress_text(trial)) + "\n");
          },
          [&console](const launcher::HangNotice& notice) { say_of_hang(notice, console); }};
}

// An earlier patch would pass for this run's, and its owner may have edited it.
void save_patch(tune::Tuned& tuned, const std::filesystem::path& folder, Console& console) {
  const std::filesystem::path file = folder / kPatchName;
  if (output::is_own(file, output::Format::patch)) {
    output::Archive archive(folder);
    archive.take(file);
    console.warn(fmt::format("the earlier patch is now in {:?}",
                             archive.folder().value_or(folder).string()));
  }
  if (std::optional<tune::PatchFile>& patch = tuned.tuning.patch) {
    output::write(file, output::Format::patch,
                  fmt::format("{}: {}.\n\n{}", output::kPatchStart,
                              list_words(tuned.tuning.kept, "and"), tuned.diff));
    patch->file = std::filesystem::absolute(file).lexically_normal();
  }
}

void show_last_lines(const std::string& output, Console& console) {
  constexpr std::size_t kLines = 20;
  const std::vector<std::string> lines = split(output, "\r\n");
  for (std::size_t at = lines.size() - std::min(kLines, lines.size()); at < lines.size(); ++at) {
    console.print(printable(lines[at]) + "\n");
  }
}

int run(const TuneArguments& arguments, const std::vector<std::string>& command) {
  Console console;
  const tune::Options options = options_of(arguments, command, console);
  // Before the work, which a folder that cannot be written would waste.
  output::require_writable(arguments.out.value_or("gpuscope-results"));
  if (arguments.out) {
    output::require_replaceable_report(*arguments.out);
    output::require_replaceable(std::filesystem::path(*arguments.out) / kPatchName,
                                output::Format::patch);
  }
  os::catch_stop_signals();
  int status = kExitDone;
  try {
    const OnExit clear_line([&] { console.clear_progress(); });
    tune::Tuned tuned = tune::tune(options);
    console.clear_progress();
    const std::filesystem::path folder = arguments.out
                                             ? std::filesystem::path(*arguments.out)
                                             : output::new_results_folder("gpuscope-results");
    save_patch(tuned, folder, console);
    const tune::Tuning& tuning = tuned.tuning;
    const std::string json = render::to_json(tuning);
    const auto print = [&] {
      print_tuning(tuning, json, arguments.flags, console);
      if (tuning.patch) {
        announce("Patch", folder / kPatchName, arguments.flags, console);
      }
    };
    save_report(folder, json, render::document_of(tuning, render::Extent::full()), print,
                arguments.flags, console);
  } catch (const tune::ProgramFailed& error) {
    show_last_lines(error.last_output(), console);
    console.error(error.what());
    status = kExitBadUsage;
  } catch (const os::CannotRun& error) {
    status = refuse_command(command.front(), error, console);
  }
  if (os::stop_signal() != 0) {
    os::end_by_signal(os::stop_signal());
  }
  return status;
}

}  // namespace

Run declare_tune(CLI::App& command, const std::vector<std::string>& program) {
  const auto arguments = std::make_shared<TuneArguments>();
  command.usage("gpuscope tune [OPTIONS] -- CMD…");
  command
      .add_option("--out", arguments->out,
                  "Where the patch and the report go (default: a new folder in gpuscope-results)")
      ->type_name("DIR");
  command.add_option("--budget", arguments->budget, "Stop after this long (default: 10m)")
      ->type_name("TIME");
  command.add_flag("--exact", arguments->exact, "Try no change that lowers the precision");
  command.add_flag("--network", arguments->network,
                   "Let the program reach other hosts and servers, where it may write");
  arguments->flags.declare_display(command);
  command.footer(
      "Examples:\n"
      "  gpuscope tune -- python train.py\n"
      "  gpuscope tune --exact --budget 20m --out tuned -- python train.py --model large");
  return [arguments, &program] { return run(*arguments, program); };
}

}  // namespace gpuscope::cli
