#include "analysis/operators/kernel_table.hpp"

#include <algorithm>
#include <map>

#include "analysis/operators/occupancy.hpp"
#include "analysis/trace/intervals.hpp"

namespace gpuscope::analysis {
namespace {

struct Tally {
  const trace::Activity* longest = nullptr;
  std::int64_t calls = 0;
  double total_s = 0;
  double steady_s = 0;
  double limited_by_traffic_s = 0;
  double blocks = 0;
  double occupancy_sum = 0;
  double occupancy_weight = 0;
};

std::optional<std::string> bound_of(const Kernels& kernels, const Tally& tally) {
  const Family family = kernels.kind_of(*tally.longest).family;
  if (family == Family::collective) {
    return "communication";
  }
  const trace::Counters* const counters = kernels.counters_of(*tally.longest);
  if (counters != nullptr && counters->compute_throughput && counters->memory_throughput) {
    if (std::max(*counters->compute_throughput, *counters->memory_throughput) <
        kLimitingThroughput) {
      return "latency";
    }
    return *counters->memory_throughput >= *counters->compute_throughput ? "memory" : "compute";
  }
  if (tally.total_s > 0 &&
      tally.total_s < trace::seconds(kShortKernelNs) * static_cast<double>(tally.calls)) {
    return "launch";
  }
  // With less to gain from more blocks than this, something else bounds it as much.
  constexpr double kMostRemaining = 0.75;
  if (remaining_if_filled(*tally.longest, kernels.fill(*tally.longest)) < kMostRemaining) {
    return "latency";
  }
  if (family == Family::unknown) {
    return kernels.elementwise_share(*tally.longest) >= 1 ? std::optional("memory") : std::nullopt;
  }
  return family == Family::matrix && 2 * tally.limited_by_traffic_s <= tally.total_s ? "compute"
                                                                                     : "memory";
}

std::vector<StallReason> stall_reasons_of(const trace::Counters& counters) {
  constexpr double kLeastStallShare = 0.01;
  std::vector<StallReason> reasons;
  for (const auto& [reason, share] : counters.stalls) {
    if (share >= kLeastStallShare) {
      reasons.push_back({reason, std::min(1.0, share)});
    }
  }
  std::ranges::stable_sort(reasons, std::greater(), &StallReason::share);
  return reasons;
}

Kernel row_of(const Run& run, const Tally& tally) {
  Kernel row{run.timeline->names[tally.longest->name], tally.calls, tally.total_s};
  if (tally.occupancy_weight > 0) {
    row.occupancy = tally.occupancy_sum / tally.occupancy_weight;
  }
  if (tally.blocks > 0) {
    row.blocks = tally.blocks / static_cast<double>(tally.calls);
  }
  row.tensor_cores = run.kernels.kind_of(*tally.longest).tensor_cores;
  row.bound = bound_of(run.kernels, tally);
  if (const trace::Counters* const counters = run.kernels.counters_of(*tally.longest)) {
    row.measured = counters->occupancy || counters->compute_throughput;
    row.occupancy = counters->occupancy ? std::min(1.0, *counters->occupancy) : row.occupancy;
    row.compute_throughput = counters->compute_throughput;
    row.memory_throughput = counters->memory_throughput;
    if (!counters->stalls.empty()) {
      row.stall_reasons = stall_reasons_of(*counters);
    }
    // Some conversions and moves of 16-bit values also pass through the tensor pipe.
    row.tensor_cores =
        counters->tensor_activity ? *counters->tensor_activity >= 0.02 : row.tensor_cores;
  }
  return row;
}

}  // namespace

std::vector<Kernel> kernel_table(const Run& run, std::span<const Span> steady) {
  const trace::Timeline& timeline = *run.timeline;
  std::map<trace::NameId, Tally> tallies;
  double total_s = 0;
  double steady_s = 0;
  for (std::size_t at = 0; at < timeline.activities.size(); ++at) {
    const trace::Activity& kernel = timeline.activities[at];
    if (kernel.work != trace::Work::kernel) {
      continue;
    }
    Tally& tally = tallies[kernel.name];
    const double length_s = trace::seconds(kernel.length_ns());
    tally.longest = tally.longest == nullptr || kernel.launch_ns() > tally.longest->launch_ns()
                        ? &kernel
                        : tally.longest;
    tally.calls += kernel.launches();
    tally.blocks += static_cast<double>(timeline.launch_configs[kernel.config].blocks) *
                    static_cast<double>(kernel.launches());
    tally.total_s += length_s;
    total_s += length_s;
    if (run.operators.is_limited_by_traffic(at)) {
      tally.limited_by_traffic_s += length_s;
    }
    if (!overlapping(steady, kernel).empty()) {
      tally.steady_s += length_s;
      steady_s += length_s;
    }
    if (const std::optional<double> occupancy = occupancy_of(timeline.launch_configs[kernel.config],
                                                             timeline.devices.at(kernel.device))) {
      tally.occupancy_sum += *occupancy * std::max(length_s, 1e-9);
      tally.occupancy_weight += std::max(length_s, 1e-9);
    }
  }
  std::vector<Kernel> table;
  table.reserve(tallies.size());
  for (const auto& [name, tally] : tallies) {
    table.push_back(row_of(run, tally));
    table.back().share = total_s > 0 ? std::optional(tally.total_s / total_s) : std::nullopt;
    if (steady_s > 0) {
      table.back().outside_loop = 4 * tally.steady_s / steady_s < tally.total_s / total_s;
    }
  }
  std::ranges::sort(table, [](const Kernel& a, const Kernel& b) {
    return std::tie(b.total_s, a.name) < std::tie(a.total_s, b.name);
  });
  return table;
}

}  // namespace gpuscope::analysis
