#include "bench/fleet/device.hpp"

#include <algorithm>
#include <array>

#include "bench/evidence.hpp"
#include "measure/statistics.hpp"

namespace gpuscope::fleet {
namespace {

// The others are counts and errors, or depend more on the host's load than on the card.
bool decides(const bench::Case& one, bool on_cpu) {
  constexpr auto kSections =
      std::to_array<std::string_view>({"bandwidth", "pcie", "gemm", "rect", "activations", "conv",
                                       "train", "transformer", "sdp", "llm", "burn"});
  // A card has its own memory and cores even when all work. Its link, and a CPU, are shared.
  if (one.section == "together") {
    return !on_cpu && (one.name == "gemm" || one.name == "copy");
  }
  return std::ranges::find(kSections, one.section) != kSections.end() &&
         !one.name.ends_with("pageable");
}

template <class T>
std::optional<T> if_known(const Maybe<T>& value) {
  return value ? std::optional(*value) : std::nullopt;
}

// Its other links may be slow by the host's design, or because of the card at their far end.
std::optional<Figure> best_peer_of(const bench::BenchResult& result) {
  std::optional<Figure> best;
  for (const bench::Case& one : result.cases) {
    const double value = one.value.value_or(0);
    if (one.ok() && one.id().starts_with("interconnect.peer_") &&
        value > (best ? best->value : 0)) {
      best = Figure{.id = "interconnect.best_peer",
                    .workload = one.workload,
                    .revision = one.revision,
                    .unit = one.unit.value_or(""),
                    .higher_is_better = true,
                    .value = value,
                    .at_best = one.ci_high.value_or(value),
                    .decides = true};
    }
  }
  return best;
}

std::optional<double> core_wait_share_of(const bench::BenchResult& result) {
  std::vector<double> shares;
  for (const bench::SectionResult& section : result.sections) {
    if (section.core_wait_share) {
      shares.push_back(*section.core_wait_share);
    }
  }
  return shares.empty() ? std::nullopt : std::optional(measure::median(shares));
}

}  // namespace

FleetDevice fleet_device_of(const bench::BenchResult& result, std::string source) {
  const bench::System& system = result.system;
  FleetDevice fleet_device{
      .source = std::move(source),
      .start_time = result.meta.start_time,
      .status = result.meta.status,
      .place = result.meta.place,
      .host = system.hostname,
      .device = system.device,
      .uuid = if_known(system.gpu_uuid),
      // Its method is not ours, so its figures are not either.
      .model = system.device_name + (result.meta.legacy ? ", by GPU-ML-Bench" : ""),
      .processors = system.processors,
      .power_limit_w = if_known(system.power_limit_w),
      .driver = if_known(system.driver_version),
      .core_wait_share = core_wait_share_of(result),
      .problems = result.health.problems,
      .missing_evidence = bench::missing_evidence(result)};
  if (system.pcie_link) {
    fleet_device.link_gen = if_known(system.pcie_link->cur_gen);
    fleet_device.link_width = if_known(system.pcie_link->cur_width);
  }
  for (const bench::Case& one : result.cases) {
    const double value = one.value.value_or(0);
    if (!one.ok() || value <= 0) {
      continue;
    }
    if (one.section == "interconnect") {
      fleet_device.links[one.name] = value;
      continue;
    }
    const bool is_rate = one.higher_is_better.value_or(true);
    Figure figure{.id = one.id(),
                  .workload = one.workload,
                  .revision = one.revision,
                  .unit = one.unit.value_or(""),
                  .higher_is_better = is_rate,
                  .value = value,
                  .at_best = (is_rate ? one.ci_high : one.ci_low).value_or(value),
                  .decides = decides(one, system.device == "cpu")};
    fleet_device.figures.push_back(figure);
    if (one.sustained && one.sustained->value > 0) {
      figure.id += ".sustained";
      figure.value = figure.at_best = one.sustained->value;
      fleet_device.figures.push_back(std::move(figure));
    }
  }
  if (const std::optional<Figure> best_peer = best_peer_of(result)) {
    fleet_device.figures.push_back(*best_peer);
  }
  return fleet_device;
}

}  // namespace gpuscope::fleet
