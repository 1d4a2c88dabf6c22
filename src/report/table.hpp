#pragma once

#include <string>

#include "bench/inventory.hpp"
#include "bench/result.hpp"
#include "compare/comparison.hpp"
#include "compare/runs.hpp"
#include "diagnose/diagnosis.hpp"
#include "fleet/fleet.hpp"
#include "os/terminal.hpp"

namespace gpuscope::report {

// The table that closes a run.
std::string to_table(const bench::BenchResult& result, const os::Terminal& terminal);

std::string to_table(const compare::Comparison& comparison, const os::Terminal& terminal);

std::string to_table(const compare::RunComparison& comparison, const os::Terminal& terminal);

std::string to_table(const diagnose::Diagnosis& diagnosis, const os::Terminal& terminal);

std::string to_table(const fleet::Fleet& fleet, const os::Terminal& terminal);

std::string to_table(const bench::Inventory& inventory, const os::Terminal& terminal);

}  // namespace gpuscope::report
