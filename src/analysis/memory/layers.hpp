#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/memory/origins.hpp"

namespace gpuscope::analysis {

// What held a pool's memory at the fullest moment of each stretch of the run.
struct MemoryLayers {
  struct Layer {
    std::string kind;  // "unknown" for the blocks that the capture lacks.
    std::optional<Where> where;
    std::vector<std::int64_t> bytes;
  };

  std::vector<trace::Ns> at_ns;
  std::vector<Layer> layers;
};

MemoryLayers layers_of(const MemoryPool& pool, const Origins& origins);

}  // namespace gpuscope::analysis
