#include "analysis/lines/operator_blame.hpp"

#include <algorithm>
#include <functional>

namespace gpuscope::analysis {
namespace {

// Keeps the operations whose `key` has most of the time.
template <class Key>
Key keep_heaviest(const Operators& operators, std::map<std::uint32_t, Ns>& times_ns,
                  const std::function<Key(const Operation&)>& key) {
  std::map<Key, Ns> totals_ns;
  for (const auto& [id, time_ns] : times_ns) {
    totals_ns[key(operators.all()[id])] += time_ns;
  }
  Key most =
      std::ranges::max_element(totals_ns, {}, [](const auto& one) { return one.second; })->first;
  std::erase_if(times_ns, [&](const auto& one) { return key(operators.all()[one.first]) != most; });
  return most;
}

}  // namespace

Index work_behind(const DeviceAnalysis& analysis, const Slice& slice) {
  if (slice.activity != kNone || slice.call == kNone) {
    return slice.activity;
  }
  const Graph& graph = analysis.run->graph;
  const HostCall& call = graph.calls[slice.call];
  if (call.launched != kNone || call.before == kNone) {
    return call.launched;
  }
  // A blocking copy is a copy and then a wait.
  const HostCall& before = graph.calls[call.before];
  return before.kind == trace::CallKind::copy ? before.launched : kNone;
}

std::map<std::uint32_t, Ns> time_by_operation(const DeviceAnalysis& analysis,
                                              std::span<const Slice* const> slices) {
  std::map<std::uint32_t, Ns> times_ns;
  for (const Slice* slice : slices) {
    const Index work = work_behind(analysis, *slice);
    times_ns[work == kNone ? 0 : analysis.run->operators.label(work).operation] +=
        slice->length_ns();
  }
  return times_ns;
}

std::optional<Blame> blame_operators(const DeviceAnalysis& analysis,
                                     std::span<const Slice* const> slices) {
  return blame_operators(analysis.run->operators, time_by_operation(analysis, slices));
}

std::optional<Blame> blame_operators(const Operators& operators,
                                     const std::map<std::uint32_t, Ns>& times_ns) {
  std::map<std::uint32_t, Ns> placed_ns;
  Ns balance_ns = 0;
  for (const auto& [id, time_ns] : times_ns) {
    const bool is_placed = operators.all()[id].site.where && !operators.all()[id].name.empty();
    balance_ns += is_placed ? time_ns : -time_ns;
    if (is_placed) {
      placed_ns[id] = time_ns;
    }
  }
  if (balance_ns <= 0) {
    return std::nullopt;
  }
  using Line = std::optional<Where>;
  Blame blamed;
  blamed.where = keep_heaviest<Line>(operators, placed_ns,
                                     [](const Operation& one) { return one.site.where; });
  blamed.library = keep_heaviest<Line>(operators, placed_ns,
                                       [](const Operation& one) { return one.site.library; });
  blamed.place = "in " + keep_heaviest<std::string>(operators, placed_ns, [](const Operation& one) {
                   return one.called.empty() ? one.name : one.called;
                 });
  const auto module = keep_heaviest<std::string>(operators, placed_ns, [](const Operation& one) {
    return without_layer_numbers(one.site.module);
  });
  *blamed.place += module.empty() ? "" : " of " + module;
  return blamed;
}

}  // namespace gpuscope::analysis
