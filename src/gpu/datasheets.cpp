#include "gpu/datasheets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/embedded.hpp"
#include "base/json.hpp"
#include "base/text.hpp"

namespace gpuscope::gpu {

// NOLINTBEGIN(misc-use-internal-linkage): the serializer finds these by their namespace.
void fields(const auto& io, Is<Datasheet::Range> auto& range) {
  io("figure", range.figure);
  io("low", range.low);
  io("high", range.high);
  io("workload", range.workload);
  io("revision", range.revision);
}

void fields(const auto& io, Is<Datasheet> auto& card) {
  io("model", card.model);
  io("names", card.names);
  io("memory_GB", card.memory_gb);
  io("multiprocessors", card.multiprocessors);
  io("power_w", card.power_w);
  io("pcie_lanes", card.pcie_lanes);
  io("least_pcie_lanes", card.least_pcie_lanes);
  io("nvlinks", card.nvlinks);
  io("memory_GBps", card.memory_gbps);
  io("TFLOPS", card.tflops);
  io("expected", card.expected);
}
// NOLINTEND(misc-use-internal-linkage)

namespace {

// ECC and the driver take up to an eighth, and a datasheet's GB may be 10^9 bytes or 2^30.
bool has_memory_of(const Datasheet& card, const CardIdentity& identity) {
  if (!identity.memory_bytes) {
    return true;
  }
  const double share = static_cast<double>(*identity.memory_bytes) / (card.memory_gb * 0x1p30);
  return share > 0.86 && share < 1.04;
}

}  // namespace

Maybe<const Datasheet*> find_datasheet(const CardIdentity& identity) {
  static const auto kCards =
      Json::parse(embedded_file("cards.json")).at("cards").get<std::vector<Datasheet>>();
  if (identity.name.find(" MIG ") != std::string::npos) {
    return Missing{"there are no expected figures for a MIG slice"};
  }
  std::string reason = "this model is not among the known cards";
  for (const Datasheet& card : kCards) {
    if (std::ranges::find(card.names, identity.name) == card.names.end()) {
      continue;
    }
    // GPU-ML-Bench did not record the multiprocessors.
    if (identity.multiprocessors != 0 && identity.multiprocessors != card.multiprocessors) {
      reason = fmt::format("it shows {} multiprocessors where a whole {} has {}",
                           identity.multiprocessors, card.model, card.multiprocessors);
    } else if (!has_memory_of(card, identity)) {
      reason =
          fmt::format("it shows {} of memory where a whole {} has {} GB",
                      format_bytes(identity.memory_bytes.value_or(0)), card.model, card.memory_gb);
    } else {
      return &card;
    }
  }
  return Missing{reason};
}

}  // namespace gpuscope::gpu
