#pragma once

#include <cstdint>
#include <optional>

#include "analysis/memory/origins.hpp"
#include "analysis/memory/step_clock.hpp"

namespace gpuscope::analysis {

// Memory that a loop leaves behind, again and again, and up to its end.
struct Growth {
  enum class Kind : std::uint8_t {
    unknown,
    graphs,   // Whole forward passes are kept.
    tensors,  // A few of each step's are.
    regrown,  // One is replaced by a larger one.
  };

  std::int64_t bytes = 0;
  std::optional<double> steps;  // In which it grew by that much.
  double seconds = 0;
  Kind kind = Kind::unknown;
  std::optional<Where> where;
  std::int64_t line_bytes = 0;  // Of all that is kept, what was allocated through that line.
  std::int64_t kept_bytes = 0;
  std::int64_t outside_bytes = 0;  // Of those, what no model and no optimizer has allocated.
  bool has_new_sizes = false;      // Hardly two of the kept blocks are alike.
  bool is_joined = false;          // After the loop, as an evaluation's outputs are.
};

struct GrowthSearch {
  std::optional<Growth> growth;
  bool has_steps = false;  // Enough to tell that a step leaves nothing behind.
};

GrowthSearch find_growth(const MemoryPool& pool, const Origins& origins, const StepClock& clock,
                         bool has_died);

}  // namespace gpuscope::analysis
