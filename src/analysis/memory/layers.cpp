#include "analysis/memory/layers.hpp"

#include <algorithm>
#include <map>
#include <numeric>

namespace gpuscope::analysis {
namespace {

using LayerBytes = std::vector<std::int64_t>;

std::vector<MemoryTotal> fullest_moments(const MemoryPool& pool) {
  constexpr trace::Ns kStretches = 240;
  const trace::Ns from_ns = std::max<trace::Ns>(0, pool.totals.front().at_ns);
  const trace::Ns each_ns =
      std::max<trace::Ns>(0, pool.totals.back().at_ns - from_ns) / kStretches + 1;
  std::map<trace::Ns, MemoryTotal> fullest;
  for (const MemoryTotal& total : pool.totals) {
    MemoryTotal& most =
        fullest.try_emplace(std::max<trace::Ns>(0, total.at_ns - from_ns) / each_ns, total)
            .first->second;
    most = total.allocated_bytes > most.allocated_bytes ? total : most;
  }
  std::vector<MemoryTotal> moments;
  moments.reserve(fullest.size());
  for (const auto& [stretch, total] : fullest) {
    moments.push_back(total);
  }
  return moments;
}

void add_layer(const LayerBytes& more, LayerBytes& sum) {
  sum.resize(more.size());
  std::ranges::transform(more, sum, sum.begin(), std::plus{});
}

}  // namespace

MemoryLayers layers_of(const MemoryPool& pool, const Origins& origins) {
  constexpr std::size_t kMostLines = 40;
  MemoryLayers memory;
  const std::vector<MemoryTotal> moments = fullest_moments(pool);
  std::ranges::transform(moments, std::back_inserter(memory.at_ns), &MemoryTotal::at_ns);
  const auto moment_from = [&](trace::Ns time_ns) {
    return static_cast<std::size_t>(std::ranges::lower_bound(memory.at_ns, time_ns) -
                                    memory.at_ns.begin());
  };
  std::map<std::pair<trace::FrameId, TensorKind>, LayerBytes> changes;
  for (std::size_t at = 0; const MemoryBlock& block : pool.blocks) {
    const Origin& origin = origins.all()[at++];
    if (const std::size_t from = moment_from(block.from_ns), to = moment_from(block.to_ns);
        from < to) {
      LayerBytes& change =
          changes.try_emplace({origin.stack, origin.kind}, moments.size() + 1).first->second;
      change[from] += block.bytes;
      change[to] -= block.bytes;
    }
  }
  std::map<std::pair<TensorKind, std::optional<Where>>, LayerBytes> lines;
  for (auto& [key, bytes] : changes) {
    std::partial_sum(bytes.begin(), bytes.end(), bytes.begin());
    bytes.pop_back();
    add_layer(bytes, lines[{key.second, origins.where_of(key.first)}]);
  }
  std::vector<std::pair<decltype(lines)::key_type, LayerBytes>> largest(lines.begin(), lines.end());
  std::ranges::stable_sort(largest, std::greater{},
                           [](const auto& line) { return std::ranges::max(line.second); });
  lines.clear();
  for (std::size_t count = 0; const auto& [key, bytes] : largest) {
    add_layer(bytes, lines[{key.first, count++ < kMostLines ? key.second : std::nullopt}]);
  }
  LayerBytes left;
  std::ranges::transform(moments, std::back_inserter(left), &MemoryTotal::allocated_bytes);
  for (auto& [key, bytes] : lines) {
    for (std::size_t at = 0; at < left.size(); ++at) {
      left[at] -= bytes[at] = std::min(bytes[at], std::max<std::int64_t>(0, left[at]));
    }
    memory.layers.push_back({std::string(name_of(key.first)), key.second, std::move(bytes)});
  }
  if (std::ranges::max(left) > 0) {
    memory.layers.push_back({"unknown", std::nullopt, std::move(left)});
  }
  return memory;
}

}  // namespace gpuscope::analysis
