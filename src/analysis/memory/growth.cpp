#include "analysis/memory/growth.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <span>
#include <vector>

#include "analysis/memory/step_starts.hpp"
#include "base/units.hpp"

namespace gpuscope::analysis {
namespace {

constexpr std::size_t kMostStretches = 8;
constexpr std::size_t kFewestStretches = 4;

// A part of the run with whole steps in it. The least in use then is what the steps before have
// left behind, whatever each step takes while it runs.
struct Stretch {
  MemoryTotal least;
  std::int64_t most_bytes = 0;
};

std::vector<Stretch> stretches_between(const MemoryPool& pool, std::span<const Ns> bounds_ns) {
  std::vector<Stretch> stretches;
  for (std::size_t at = 1; at < bounds_ns.size(); ++at) {
    const auto place = [&](Ns time_ns) {
      return std::ranges::upper_bound(pool.totals, time_ns, {}, &MemoryTotal::at_ns);
    };
    if (const std::span totals(place(bounds_ns[at - 1]), place(bounds_ns[at])); !totals.empty()) {
      const auto [least, most] = std::ranges::minmax(totals, {}, &MemoryTotal::allocated_bytes);
      stretches.push_back({least, most.allocated_bytes});
    }
  }
  return stretches;
}

std::vector<Ns> bounds_by_steps(const StepClock& clock) {
  const auto count = std::min(kMostStretches, static_cast<std::size_t>(clock.steps()));
  std::vector<Ns> bounds_ns;
  for (std::size_t at = 0; at <= count; ++at) {
    bounds_ns.push_back(
        clock.time_of(clock.steps() * static_cast<double>(at) / static_cast<double>(count)));
  }
  return bounds_ns;
}

std::vector<Ns> bounds_among(std::span<const Ns> starts_ns) {
  const std::size_t count = std::min(kMostStretches, starts_ns.size() - 1);
  std::vector<Ns> bounds_ns;
  for (std::size_t at = 0; at <= count; ++at) {
    bounds_ns.push_back(starts_ns[at * (starts_ns.size() - 1) / count] - 1);
  }
  return bounds_ns;
}

// A cache that fills up slows down, and what is released between epochs or requests falls back.
bool rises_to_the_end(std::span<const Stretch> stretches) {
  const auto floor_bytes = [&](std::size_t at) {
    return static_cast<double>(stretches[at].least.allocated_bytes);
  };
  const std::size_t last = stretches.size() - 1;
  const double mean_bytes = (floor_bytes(last) - floor_bytes(0)) / static_cast<double>(last);
  int rises = 0;
  for (std::size_t at = 1; at <= last; ++at) {
    const double rise_bytes = floor_bytes(at) - floor_bytes(at - 1);
    rises += rise_bytes >= mean_bytes / 3 ? 1 : 0;
    if (rise_bytes < -mean_bytes) {
      return false;
    }
  }
  return mean_bytes > 0 && rises >= 3 &&
         floor_bytes(last) - floor_bytes(last - 2) >= 1.2 * mean_bytes;
}

// Less would take over a million steps to fill a large card. A step's loss is 512 bytes.
bool matters(const Growth& growth, const MemoryPool& pool) {
  constexpr double kLeastBytesInAStep = 64 * kKiB;
  return growth.steps ? growth.bytes >= 2 * kMiB &&
                            static_cast<double>(growth.bytes) >= kLeastBytesInAStep * *growth.steps
                      : growth.bytes >= std::max(16 * kMiB, pool.peak_bytes / 20);
}

// The innermost line of the user's that most of these bytes were allocated through.
void find_line(const std::map<trace::FrameId, std::int64_t>& by_stack, const MemoryPool& pool,
               const Origins& origins, Growth& growth) {
  struct Through {
    std::int64_t bytes = 0;
    trace::FrameId frame = 0;  // A callee has a higher id than its caller.
  };
  constexpr int kMostFrames = 400;
  std::map<Where, Through> lines;
  // Stacks share their callers, and each search goes through all of those.
  std::map<trace::FrameId, std::optional<Where>> known;
  for (const auto& [stack, bytes] : by_stack) {
    std::set<Where> seen;
    trace::FrameId frame = stack;
    for (int depth = 0; frame != 0 && depth < kMostFrames;
         frame = pool.timeline->frames[frame].caller, ++depth) {
      const auto [entry, is_new] = known.try_emplace(frame);
      if (is_new) {
        entry->second = origins.where_of(frame);
      }
      if (const std::optional<Where>& where = entry->second; where && seen.insert(*where).second) {
        lines[*where] = {lines[*where].bytes + bytes, std::max(lines[*where].frame, frame)};
      }
    }
  }
  const auto rank = [&](const std::pair<const Where, Through>& line) {
    const bool has_most = 5 * line.second.bytes >= 3 * growth.kept_bytes;
    return std::tuple(has_most, has_most ? -line.second.bytes : line.second.bytes,
                      line.second.frame);
  };
  if (const auto best = std::ranges::max_element(lines, {}, rank); best != lines.end()) {
    growth.where = best->first;
    growth.line_bytes = best->second.bytes;
  }
}

// Blocks from the first stretches that are still there in the last.
bool find_kept_blocks(const MemoryPool& pool, const Origins& origins,
                      std::span<const Stretch> stretches, Growth& growth) {
  const Ns to_ns = stretches[stretches.size() - 2].least.at_ns;
  std::map<trace::FrameId, std::int64_t> by_stack;
  std::set<trace::FrameId> forward_stacks;
  std::set<std::int64_t> sizes_bytes;
  std::size_t count = 0;
  for (std::size_t at = 0; at < pool.blocks.size() && pool.blocks[at].from_ns <= to_ns; ++at) {
    const MemoryBlock& block = pool.blocks[at];
    const Origin& origin = origins.all()[at];
    if (block.from_ns > stretches.front().least.at_ns &&
        block.lives_at(stretches.back().least.at_ns) && origin.stage != Stage::building) {
      const std::int64_t bytes = std::min(block.bytes, kMostBlockBytes - growth.kept_bytes);
      by_stack[origin.stack] += bytes;
      sizes_bytes.insert(block.bytes);
      ++count;
      growth.kept_bytes += bytes;
      growth.outside_bytes += origin.stage == Stage::none ? bytes : 0;
      if (origin.stage == Stage::forward) {
        forward_stacks.insert(origin.stack);
      }
    }
  }
  // A long recording has only a sample of the small blocks.
  if (growth.kept_bytes < growth.bytes / 50) {
    return false;
  }
  growth.has_new_sizes = 2 * sizes_bytes.size() > count;
  growth.kind = forward_stacks.size() >= 3 ? Growth::Kind::graphs : Growth::Kind::tensors;
  find_line(by_stack, pool, origins, growth);
  return true;
}

// As by `all = torch.cat([all, new])`. Within a module that is a KV cache, and where the steps' own
// needs grow faster still, the batches are merely getting longer.
bool find_regrown_block(const MemoryPool& pool, const Origins& origins,
                        std::span<const Stretch> stretches, Growth& growth) {
  const Ns end_ns = stretches.back().least.at_ns;
  const MemoryBlock* largest = nullptr;
  for (const MemoryBlock& block : pool.blocks) {
    if (block.from_ns > stretches.front().least.at_ns && block.lives_at(end_ns) &&
        (largest == nullptr || block.bytes > largest->bytes)) {
      largest = &block;
    }
  }
  if (largest == nullptr || largest->bytes < growth.bytes / 4 ||
      stretches.back().most_bytes - stretches.front().most_bytes > 3 * growth.bytes) {
    return false;
  }
  const Origin& origin = origins.all()[static_cast<std::size_t>(largest - pool.blocks.data())];
  growth.kind = Growth::Kind::regrown;
  growth.where = origins.where_of(origin.stack);
  growth.kept_bytes = growth.line_bytes = growth.outside_bytes = largest->bytes;
  return origin.stage == Stage::none;
}

// As by `torch.cat(outputs)`: a line that the loop never ran allocates about all that it has kept.
bool is_joined_after(Ns end_ns, const MemoryPool& pool, const Origins& origins,
                     const Growth& growth) {
  std::set<trace::FrameId> earlier{0};
  for (std::size_t at = 0; at < pool.blocks.size(); ++at) {
    const MemoryBlock& block = pool.blocks[at];
    const Origin& origin = origins.all()[at];
    if (block.from_ns <= end_ns) {
      earlier.insert(origin.stack);
    } else if (origin.stage == Stage::none && !earlier.contains(origin.stack) &&
               block.bytes >= growth.bytes / 4 * 3 && block.bytes <= 2 * growth.bytes) {
      return true;
    }
  }
  return false;
}

// A loop that only allocates and copies is loading weights or data.
bool launches_nothing(const trace::Timeline& timeline, Ns from_ns, Ns to_ns) {
  const auto place = [&](Ns time_ns) {
    return std::ranges::lower_bound(timeline.calls, time_ns, {}, &Span::start_ns);
  };
  const std::ranges::subrange calls(place(from_ns), place(to_ns));
  return !calls.empty() &&
         std::ranges::find(calls, trace::CallKind::launch, &trace::Call::kind) == calls.end();
}

}  // namespace

GrowthSearch find_growth(const MemoryPool& pool, const Origins& origins, const StepClock& clock,
                         bool has_died) {
  const auto growth_between = [&](std::span<const Ns> bounds_ns,
                                  bool counts_steps) -> std::optional<Growth> {
    const std::vector<Stretch> stretches = stretches_between(pool, bounds_ns);
    if (stretches.size() < kFewestStretches || !rises_to_the_end(stretches)) {
      return std::nullopt;
    }
    const MemoryTotal& first = stretches.front().least;
    const MemoryTotal& last = stretches.back().least;
    Growth growth{
        .bytes = last.allocated_bytes - first.allocated_bytes,
        .seconds = pool.timeline->has_made_up_times ? 0 : trace::seconds(last.at_ns - first.at_ns)};
    if (counts_steps) {
      growth.steps =
          std::max(1.0, std::round(clock.step_at(last.at_ns) - clock.step_at(first.at_ns)));
    }
    const bool is_a_leak =
        matters(growth, pool) && !launches_nothing(*pool.timeline, first.at_ns, last.at_ns) &&
        (pool.blocks.empty() || find_kept_blocks(pool, origins, stretches, growth) ||
         find_regrown_block(pool, origins, stretches, growth));
    growth.is_joined =
        growth.kind == Growth::Kind::tensors && is_joined_after(last.at_ns, pool, origins, growth);
    return is_a_leak ? std::optional(growth) : std::nullopt;
  };
  // The first step makes what all the others keep.
  const std::vector<Ns> starts_ns = step_starts(pool, origins);
  const bool has_passes = starts_ns.size() >= kFewestStretches + 2;
  const auto first_forward = static_cast<std::size_t>(
      std::ranges::find(origins.all(), Stage::forward, &Origin::stage) - origins.all().begin());
  const bool has_model = first_forward < origins.all().size();
  // A loop that ends before the model's first pass prepares its weights or its data.
  const bool has_loop =
      !clock.empty() && clock.steps() >= kFewestStretches &&
      (!has_model || pool.blocks[first_forward].from_ns < clock.time_of(clock.steps()));
  const bool has_steps = has_loop && (!has_model || has_passes);
  GrowthSearch search{.has_steps = has_steps};
  // With no passes in sight, the steps may be the layers of one, which keep their activations or
  // their optimizer's state. But a long recording has few passes whole, and what the loop itself
  // keeps is neither.
  if (const auto growth = has_loop ? growth_between(bounds_by_steps(clock), true) : std::nullopt;
      growth && (has_steps || growth->outside_bytes > growth->kept_bytes / 2)) {
    search = {.growth = growth, .has_steps = true};
  }
  // The loop that fills the card need not be the longest.
  if (!search.growth && has_passes && (has_died || !has_steps)) {
    search.growth = growth_between(bounds_among(std::span(starts_ns).subspan(1)), false);
  }
  return search;
}

}  // namespace gpuscope::analysis
