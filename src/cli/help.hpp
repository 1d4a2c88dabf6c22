#pragma once

#include <CLI/CLI.hpp>

#include <memory>

namespace gpuscope::cli {

// Wraps a footer's prose, and leaves its indented lines whole, so that examples can be pasted.
std::shared_ptr<CLI::FormatterBase> help_formatter();

}  // namespace gpuscope::cli
