#include <fmt/format.h>
#include <fmt/ranges.h>

#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "bench/presets.hpp"
#include "bench/sections.hpp"
#include "cli/commands.hpp"
#include "cli/console.hpp"

// The scripts are written from the commands' own declarations, so no flag can be left out.
namespace gpuscope::cli {
namespace {

using Words = std::vector<std::string>;

Words shells() { return {"bash", "zsh", "fish"}; }

struct Flag {
  std::string name;  // Without its dashes.
  std::string help;
  bool takes_value = false;
  bool takes_path = false;
  Words choices;
};

Words choices_of(const std::string& flag) {
  Words words;
  if (flag == "preset") {
    std::ranges::transform(bench::presets(), std::back_inserter(words), &bench::Preset::name);
  } else if (flag == "only" || flag == "skip") {
    std::ranges::transform(bench::all_sections(), std::back_inserter(words), &bench::Section::name);
  } else if (flag == "device") {
    words = {"auto", "cpu", "all", "cuda:0"};
  } else if (flag == "capture-range") {
    words = {"cudaProfilerApi"};
  } else if (flag == "sdp") {
    words = {"auto", "flash", "mem", "math"};
  }
  return words;
}

std::vector<Flag> flags_of(const CLI::App& command) {
  std::vector<Flag> flags;
  for (const CLI::Option* option : command.get_options()) {
    // One with no group is hidden.
    for (const std::string& name : option->get_group().empty() ? Words{} : option->get_lnames()) {
      flags.push_back({name, option->get_description(), option->get_items_expected_min() > 0,
                       contains_any(option->get_type_name(), {"DIR", "FILE"}), choices_of(name)});
    }
  }
  return flags;
}

std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App* /*command*/) { return true; });
}

std::string dashed(const std::vector<Flag>& flags) {
  std::string text;
  for (const Flag& flag : flags) {
    text += " --" + flag.name;
  }
  return text;
}

// Where it offers nothing, bash offers files.
std::string bash_script(const CLI::App& app) {
  Words names;
  std::string values;
  std::string flags;
  for (const CLI::App* command : commands_of(app)) {
    const std::string& name = names.emplace_back(command->get_name());
    flags += fmt::format("    {}:*:-*) offers='{}' ;;\n", name, dashed(flags_of(*command)));
    for (const Flag& flag : flags_of(*command)) {
      if (!flag.choices.empty()) {
        values += fmt::format("    {}:--{}:*) offers='{}' ;;\n", name, flag.name,
                              fmt::join(flag.choices, " "));
      }
    }
  }
  return fmt::format(R"(_gpuscope() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} offers= listed=
  COMPREPLY=()
  if [[ " ${{COMP_WORDS[*]:0:$COMP_CWORD}} " == *" -- "* ]]; then
    [[ $before != -- ]] || COMPREPLY=($(compgen -c -- "$word"))
    return
  fi
  [[ $word != *,* ]] || listed=${{word%,*}},
  [[ $COMP_CWORD != 1 ]] || offers='{}{}'
  [[ $COMP_CWORD == 1 ]] || case ${{COMP_WORDS[1]}}:$before:$word in
{}{}    completion:*) offers='{}' ;;
  esac
  COMPREPLY=($(compgen -P "$listed" -W "$offers" -- "${{word##*,}}"))
}}
complete -o default -F _gpuscope gpuscope
)",
                     fmt::join(names, " "), dashed(flags_of(app)), values, flags,
                     fmt::join(shells(), " "));
}

std::string zsh_script(const CLI::App& app) {
  return "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }\n"
         "autoload -Uz bashcompinit && bashcompinit\n" +
         bash_script(app);
}

std::string fish_quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) {
    quoted += letter == '\'' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
  }
  return quoted + "'";
}

std::string fish_script(const CLI::App& app) {
  std::string text;
  const auto add_flags = [&](const CLI::App& command, const std::string& condition) {
    for (const Flag& flag : flags_of(command)) {
      text += fmt::format("complete -c gpuscope -n '{}' -l {} -d {}", condition, flag.name,
                          fish_quoted(flag.help));
      if (flag.takes_path) {
        text += " -r";
      } else if (flag.takes_value) {
        text += fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      }
      text += '\n';
    }
  };
  add_flags(app, "__fish_use_subcommand");
  for (const CLI::App* command : commands_of(app)) {
    text += fmt::format("complete -c gpuscope -n __fish_use_subcommand -f -a {} -d {}\n",
                        command->get_name(), fish_quoted(command->get_description()));
    add_flags(*command, "__fish_seen_subcommand_from " + command->get_name());
  }
  return text + fmt::format(
                    "complete -c gpuscope -n '__fish_seen_subcommand_from completion' -f -a '{}'\n",
                    fmt::join(shells(), " "));
}

}  // namespace

Run declare_completion(CLI::App& command) {
  const auto shell = std::make_shared<std::string>();
  command.add_option("SHELL", *shell, list_words(shells(), "or"))->type_name("")->required();
  command.footer(
      "Examples:\n"
      "  echo 'source <(gpuscope completion bash)' >> ~/.bashrc\n"
      "  echo 'source <(gpuscope completion zsh)' >> ~/.zshrc\n"
      "  gpuscope completion fish > ~/.config/fish/completions/gpuscope.fish");
  return [shell, &app = *command.get_parent()] {
    if (*shell == "bash") {
      print_results(bash_script(app));
    } else if (*shell == "zsh") {
      print_results(zsh_script(app));
    } else if (*shell == "fish") {
      print_results(fish_script(app));
    } else {
      throw UsageError(unknown_name("shell", *shell, shells()));
    }
    return kExitDone;
  };
}

}  // namespace gpuscope::cli
