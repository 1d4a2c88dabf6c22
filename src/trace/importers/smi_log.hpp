#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/trace.hpp"

// What nvidia-smi's three kinds of output share.
namespace gpuscope::trace {

struct SmiRow {
  Sample sample;
  std::string gpu;  // Its index, or else whatever tells it from the others. May be empty.
  std::string name;
  std::size_t block = 0;  // How many headers came before it.
  std::string uuid;
};

// Seconds since 1970 of "2025/06/13 00:27:52.195", or of its ISO form.
std::optional<double> parse_smi_time(std::string_view text);

// Stores one cell under its name for --query-gpu. An unknown name, or [N/A], changes nothing.
void set_field(SmiRow& row, std::string_view field, std::string_view unit, std::string_view text,
               bool decimal_comma = false);

// Whether set_field() reads a number under this name.
bool is_numeric_field(std::string_view field);

// Throws Error for one too many.
void add_row(std::vector<SmiRow>& rows, SmiRow row);

// Deals the rows to their GPUs.
void add_logs(std::vector<SmiRow> rows, const std::string& file, Trace& trace);

}  // namespace gpuscope::trace
