#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/maybe.hpp"

namespace gpuscope::gpu {

// A model's entry in data/cards.json.
struct Datasheet {
  struct Range {
    std::string figure;  // A case's id, and ".sustained" after it for that rate.
    double low = 0;
    double high = 0;
    std::optional<std::string> workload;  // For a figure that depends on it.
    std::optional<int> revision;          // The case's, from which on it holds.
  };

  std::string model;
  std::vector<std::string> names;
  double memory_gb = 0;
  int multiprocessors = 0;
  std::optional<double> power_w;
  std::optional<int> pcie_lanes;
  std::optional<int> least_pcie_lanes;  // Where machines commonly wire it with fewer than it has.
  std::optional<int> nvlinks;           // Of a module that sits on a board with others.
  std::optional<double> memory_gbps;
  std::map<std::string, double> tflops;
  std::optional<std::vector<Range>> expected;
};

struct CardIdentity {
  std::string name;
  int multiprocessors = 0;  // 0 if unknown.
  std::optional<std::int64_t> memory_bytes;
};

// The card that `identity` is the whole of. A MIG slice, or a card with its name but not its
// multiprocessors or memory, is none of them.
Maybe<const Datasheet*> find_datasheet(const CardIdentity& identity);

}  // namespace gpuscope::gpu
