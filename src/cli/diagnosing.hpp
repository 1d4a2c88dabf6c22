#pragma once

#include <filesystem>
#include <string>
#include <system_error>

#include "analysis/source/source_code.hpp"
#include "cli/load_captures.hpp"
#include "cli/outputs.hpp"
#include "profiler/launcher/hang_notice.hpp"

// What `analyze`, `profile`, `compare` and `tune` share.
namespace gpuscope::cli {

render::Document page_of(const analysis::Outcome& outcome, const analysis::SourceCode& source);

// Prints the diagnosis, and writes its three files into `folder`.
void report_diagnosis(const analysis::Outcome& outcome, const analysis::SourceCode& source,
                      const std::filesystem::path& folder, const OutputFlags& flags,
                      Console& console);

void say_of_hang(const launcher::HangNotice& notice, Console& console);

// Says why a program could not be started, and gives the exit status.
int refuse_command(const std::string& name, const std::system_error& error, Console& console);

}  // namespace gpuscope::cli
