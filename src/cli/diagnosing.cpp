#include "cli/diagnosing.hpp"

#include <fmt/format.h>

#include <future>

#include "base/output/secrets.hpp"
#include "base/text.hpp"
#include "render/documents/diagnosis_page.hpp"
#include "render/json/diagnosis.hpp"

namespace gpuscope::cli {

render::Document page_of(const analysis::Outcome& outcome, const analysis::SourceCode& source) {
  return render::page_of(outcome.diagnosis, {render::views_json(outcome.exploration), source});
}

void report_diagnosis(const analysis::Outcome& outcome, const analysis::SourceCode& source,
                      const std::filesystem::path& folder, const OutputFlags& flags,
                      Console& console) {
  const analysis::Diagnosis& diagnosis = outcome.diagnosis;
  std::future<render::Document> page = std::async([&] { return page_of(outcome, source); });
  const std::string json = render::to_json(diagnosis);
  save_report(
      folder, json, page.get(), [&] { print_diagnosis(diagnosis, json, flags, console); }, flags,
      console);
}

// The program's own output may have left a line open, as a progress bar does.
void say_of_hang(const launcher::HangNotice& notice, Console& console) {
  console.print("\n");
  console.error(notice.sentence);
  for (const std::string& detail : notice.details) {
    console.print(fmt::format("  {}.\n", printable(detail)));
  }
}

int refuse_command(const std::string& name, const std::system_error& error, Console& console) {
  // As a shell has them.
  constexpr int kExitCannotRun = 126;
  constexpr int kExitNotFound = 127;
  const bool is_absent = error.code() == std::errc::no_such_file_or_directory;
  // Meant for a shell, it may be a whole command line or a variable, with its secrets.
  const bool is_for_a_shell = contains_any(name, {" ", "="});
  console.error(fmt::format(
      "cannot run {:?}: {}; {}",
      is_for_a_shell
          ? output::mask_command({"sh", "-c", name}, output::Origin::running).words.back()
          : name,
      lower_case(error.code().message()),
      is_for_a_shell ? "no shell reads it, so give each word as an argument of its own, and "
                       "variables after `env`"
                     : "check the name, or put its interpreter first, as in `python train.py`"));
  return is_absent ? kExitNotFound : kExitCannotRun;
}

}  // namespace gpuscope::cli
