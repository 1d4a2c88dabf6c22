#include <fmt/format.h>

#include <map>
#include <new>
#include <span>

#include "base/errors.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "base/version.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/help.hpp"

namespace gpuscope::cli {
namespace {

// CLI11 would only list what it did not expect; this suggests what was meant.
void refuse_leftovers(const CLI::App& app, const std::vector<std::string>& commands) {
  const std::vector<std::string> leftovers = app.remaining();
  if (leftovers.empty()) {
    return;
  }
  const std::string& word = leftovers.front();
  if (word.starts_with('-')) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : app.get_options()) {
      flags.push_back(option->get_name());
    }
    throw UsageError(unknown_name("flag", word.substr(0, word.find('=')), flags));
  }
  if (commands.empty()) {
    throw UsageError(
        fmt::format("{:?} follows no flag; see `gpuscope {} --help`", word, app.get_name()));
  }
  throw UsageError(unknown_name("command", word, commands));
}

// Moves the words of the program to be run, which CLI11 would split and unquote, into
// `program`. They follow --, or start at the first that is no flag. Gives the count of ours.
int take_program(const CLI::App& command, std::span<char*> words,
                 std::vector<std::string>& program) {
  std::size_t ours = 2;
  while (ours < words.size() && words[ours][0] == '-' && std::string_view(words[ours]) != "--") {
    const CLI::Option* const flag = command.get_option_no_throw(words[ours++]);
    ours += flag != nullptr && flag->get_items_expected_min() > 0 && ours < words.size() ? 1 : 0;
  }
  program.assign(words.begin() + static_cast<std::ptrdiff_t>(ours), words.end());
  if (!program.empty() && program.front() == "--") {
    program.erase(program.begin());
  }
  return static_cast<int>(ours);
}

int run_command(int argc, char** argv) {
  CLI::App app(
      "gpuscope measures what a GPU can really do, and says why a program does not get that.",
      "gpuscope");
  app.set_version_flag("--version", "gpuscope " + version());
  app.formatter(help_formatter());
  app.allow_extras()->require_subcommand(0, 1);
  // So that a flag added to a wrapper's command line overrides the wrapper's own.
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);

  std::map<std::string, Run> runs;
  std::vector<std::string> names;
  const auto add = [&](const std::string& name, const std::string& purpose, const auto& declare) {
    runs[name] = declare(*app.add_subcommand(name, purpose));
    names.push_back(name);
  };
  std::vector<std::string> program;
  add("bench", "Measure the GPU, or the CPU where there is none", declare_bench);
  add("profile", "Run a program, and say why its GPU is slow and on which line",
      [&](CLI::App& command) { return declare_profile(command, program); });
  add("tune", "Try the fixes on a program, and make a patch of those that work",
      [&](CLI::App& command) { return declare_tune(command, program); });
  add("analyze", "Say why a GPU is slow, from a profiler's capture", declare_analyze);
  add("report", "Show a saved run again, and write its pages", declare_report);
  add("compare", "Say whether a change helped, or compare two benchmark reports", declare_compare);
  add("info", "List devices, versions and whatever is missing", declare_info);
  add("completion", "Print the script that completes these commands in a shell",
      declare_completion);
  // Last, or each command would inherit it.
  app.footer(
      "Examples:\n"
      "  gpuscope bench --preset quick --check             Is this card healthy?\n"
      "  gpuscope profile --out before -- python train.py  Why is my program slow?\n"
      "  gpuscope tune -- python train.py                  Can you fix it for me?\n"
      "  gpuscope compare before after                     Did the fix work?\n"
      "  gpuscope bench --help                             A command's flags");

  if (argc > 1 && (std::string_view(argv[1]) == "profile" || std::string_view(argv[1]) == "tune")) {
    argc = take_program(*app.get_subcommand(argv[1]), {argv, argv + argc}, program);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }
  refuse_leftovers(app, names);
  if (app.get_subcommands().empty()) {
    throw UsageError(fmt::format("name a command: {}", list_words(names, "or")));
  }
  const CLI::App& command = *app.get_subcommands().front();
  refuse_leftovers(command, {});
  return runs.at(command.get_name())();
}

}  // namespace
}  // namespace gpuscope::cli

int main(int argc, char** argv) {
  try {
    gpuscope::os::outlive_closed_pipes();
    return gpuscope::cli::run_command(argc, argv);
  } catch (const std::bad_alloc&) {
    gpuscope::cli::Console().error(
        "the host's memory ran out; free some, or raise the limit of `ulimit -v` or the container");
    return gpuscope::cli::kExitBadUsage;
  } catch (const std::exception& error) {
    gpuscope::cli::Console().error(error.what());
    return gpuscope::cli::kExitBadUsage;
  }
}
