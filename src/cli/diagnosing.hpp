#pragma once

#include <filesystem>

#include "cli/outputs.hpp"
#include "trace/trace.hpp"

// What `analyze`, `profile` and `compare` share.
namespace gpuscope::cli {

// With progress on the console, and with the cards' own figures where `bench` has measured them.
trace::Trace load_captures(const std::vector<std::filesystem::path>& files,
                           const std::string& columns, Console& console);

// Prints the diagnosis, and writes its three files into `folder`.
void report_diagnosis(const diagnose::Diagnosis& diagnosis, const std::filesystem::path& folder,
                      const OutputFlags& flags, Console& console);

}  // namespace gpuscope::cli
