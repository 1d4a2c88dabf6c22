#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/program.hpp"

namespace gpuscope::tune {

// What a change may do to the results, from the least.
enum class Effect : std::uint8_t {
  none,
  data,      // Nothing, unless the program's dataset depends on the process that reads it.
  rounding,  // The same arithmetic in another order.
  tf32,
  bf16,
};

// Those of a PyTorch script are in python/gpuscope_tune/changes/, and the others in variables.cpp.
struct Change {
  std::string name;
  std::string title;
  Effect effect = Effect::none;
  // How much of the original's time it bears on. It is tried once that is `least_share` of the
  // time which remains.
  double share = 0;
  double least_share = 0.03;
  // Other costs can hide its own, so it is tried, or tried again, once they have gone.
  bool may_be_hidden = false;
  bool compiles = false;
  std::vector<std::string> needs;       // It is tried only once these are kept.
  std::vector<std::string> brings;      // These are tried with it.
  std::vector<std::string> replaces;    // These go if it is kept.
  std::vector<std::string> places;      // As "train.py:12".
  std::optional<std::string> obstacle;  // Why the script cannot be patched for it.
  os::Variables variables;

  bool lowers_precision() const { return effect >= Effect::tf32; }
};

// Changes that are made together, by their names.
using Selection = std::map<std::string, const Change*>;

inline os::Variables variables_of(const Selection& changes) {
  os::Variables variables;
  for (const auto& [name, change] : changes) {
    variables.insert(change->variables.begin(), change->variables.end());
  }
  return variables;
}

}  // namespace gpuscope::tune
