#pragma once

#include <filesystem>
#include <string>

#include "base/os/program.hpp"

namespace gpuscope::tune {

// The end of a program's output.
std::string tail_of(const std::filesystem::path& file);

// How a program failed, to follow "the run". Of its output, it repeats only an exception's type.
std::string failure_of(const os::Ending& ending, const std::string& last_output);

}  // namespace gpuscope::tune
