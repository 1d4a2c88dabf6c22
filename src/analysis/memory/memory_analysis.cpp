#include "analysis/memory/memory_analysis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/lines/sites.hpp"
#include "analysis/memory/batch.hpp"
#include "analysis/memory/ending.hpp"
#include "analysis/memory/room.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

MemorySeries series_of(const MemoryPool& pool) {
  constexpr Ns kMostPoints = 200;
  const Ns from_ns = std::max<Ns>(0, pool.totals.front().at_ns);
  const Ns stretch_ns = std::max<Ns>(0, pool.totals.back().at_ns - from_ns) / kMostPoints + 1;
  MemorySeries series;
  std::vector<std::int64_t> reserved_bytes;
  Ns last = -1;
  for (const MemoryTotal& total : pool.totals) {
    const Ns stretch = std::max<Ns>(0, total.at_ns - from_ns) / stretch_ns;
    if (std::exchange(last, stretch) != stretch) {
      series.at_s.push_back(trace::seconds(from_ns + stretch * stretch_ns));
      series.allocated_bytes.push_back(0);
      reserved_bytes.push_back(0);
    }
    series.allocated_bytes.back() = std::max(series.allocated_bytes.back(), total.allocated_bytes);
    reserved_bytes.back() = std::max(reserved_bytes.back(), total.reserved_bytes);
  }
  if (pool.reserved_bytes >= 0) {
    series.reserved_bytes = std::move(reserved_bytes);
  }
  return series;
}

// No calls are seen while CUPTI is detached: between bursts, and before a delay has passed.
bool was_ever_detached(const std::optional<trace::Recorded>& recorded) {
  return recorded && (recorded->bursts.size() > 1 || recorded->ending.outside_window);
}

Memory memory_of(const MemorySubject& subject, const Origins& origins) {
  constexpr std::size_t kMostHolders = 100;
  const bool is_framework = subject.pool().allocator != trace::Allocator::cuda;
  Memory memory{.counted_by = subject.pool().is_pytorchs() ? "pytorch" : "xla",
                .device = subject.pool().device,
                .rank = subject.timeline().rank};
  if (!is_framework) {
    memory.counted_by = subject.is_from_log() ? "nvml" : "cuda";
  }
  if (subject.pool().reserved_bytes >= 0 || !is_framework) {
    memory.reserved_bytes = std::max(subject.pool().reserved_bytes, subject.pool().peak_bytes);
  }
  if (subject.card.memory_bytes > 0) {
    memory.capacity_bytes = subject.card.memory_bytes;
  }
  if (subject.is_preallocated()) {
    return memory;
  }
  if (!subject.timeline().has_made_up_times) {
    memory.series = series_of(subject.pool());
  }
  const trace::CardUsers* const card = subject.users;
  if (!is_framework && card != nullptr && was_ever_detached(subject.timeline().recorded) &&
      card->own_bytes > subject.pool().peak_bytes + 2 * kContextBytes) {
    memory.reserved_bytes = card->own_bytes;
  } else if (!subject.is_from_log()) {
    memory.peak_bytes = subject.pool().peak_bytes;
    memory.at_peak = origins.holders_at(subject.pool().fullest_ns, subject.pool().peak_bytes);
    memory.at_peak.resize(std::min(memory.at_peak.size(), kMostHolders));
  }
  return memory;
}

void add_growth(const MemorySubject& subject, const Origins& origins, Memory& memory,
                MemoryAnalysis& analysis) {
  const StepClock clock = subject.device != nullptr ? StepClock(*subject.device) : StepClock();
  const auto [growth, has_steps] =
      find_growth(subject.pool(), origins, clock, analysis.failure.has_value());
  if (!growth) {
    memory.growth_bytes_per_step = has_steps ? std::optional<std::int64_t>(0) : std::nullopt;
    return;
  }
  // A framework keeps what it has taken from CUDA, for later requests of that size. So what it
  // reserves also grows as it meets ever larger ones.
  const bool is_cached =
      subject.pool().allocator == trace::Allocator::cuda && subject.framework != Framework::cuda;
  if (!analysis.failure && subject.is_from_log()) {
    analysis.warnings.push_back(
        fmt::format("the memory that the program holds grew steadily, by {}, as with a leak or "
                    "with batches that get longer; a new `gpuscope profile` tells which",
                    format_bytes(growth->bytes)));
  } else if (analysis.failure || !growth->has_new_sizes || !is_cached) {
    if (growth->is_joined && !analysis.failure) {
      analysis.warnings.push_back(fmt::format(
          "the loop collects {} of results on the card{} and then joins them; with far more data, "
          "collect them on the host",
          format_bytes(growth->bytes), growth->where ? " at " + line_text(*growth->where) : ""));
    } else {
      analysis.growth = growth;
    }
    if (growth->steps) {
      memory.growth_bytes_per_step =
          std::llround(static_cast<double>(growth->bytes) / *growth->steps);
    }
  }
}

std::optional<LargestBatch> largest_batch(const MemorySubject& subject, const Origins& origins,
                                          const Diagnosis& figures,
                                          const MemoryAnalysis& analysis) {
  if (const auto& recorded = subject.timeline().recorded; recorded && recorded->began_late) {
    return std::nullopt;
  }
  // A program that tries batches until one fails has no one batch.
  const bool has_one_batch =
      subject.request != nullptr || (subject.pool().failures.empty() && !analysis.failure);
  const std::optional<double> factor =
      has_one_batch && !analysis.growth && analysis.room_bytes > 0
          ? batch_factor(subject.pool(), origins, analysis.room_bytes, subject.request)
          : std::nullopt;
  if (!factor) {
    return std::nullopt;
  }
  LargestBatch batch{*factor};
  batch.size_now =
      subject.device != nullptr ? batch_size_of(subject.timeline(), figures.ops) : std::nullopt;
  if (batch.size_now) {
    batch.size =
        static_cast<std::int64_t>(std::min(1e15, *factor * static_cast<double>(*batch.size_now)));
  }
  return batch;
}

MemoryAnalysis analyze_subject(const MemorySubject& subject, const Diagnosis& figures) {
  const Origins origins(subject.pool());
  MemoryAnalysis analysis{.room_bytes = room_of(subject),
                          .failure = failed_request(subject, origins, figures),
                          .framework = subject.framework};
  Memory& memory = analysis.memory.emplace(memory_of(subject, origins));
  if (memory.series) {
    analysis.layers = layers_of(subject.pool(), origins);
  }
  if (!subject.is_preallocated()) {
    add_growth(subject, origins, memory, analysis);
    memory.largest_batch = largest_batch(subject, origins, figures, analysis);
  }
  if (const std::size_t caught = subject.pool().failures.size();
      !analysis.failure && caught > 0 && subject.pool().is_pytorchs()) {
    analysis.warnings.push_back(fmt::format(
        "the card ran out of memory {}, and the program or one of its libraries went on",
        caught == 1 ? "once" : fmt::format("{} times", caught)));
  }
  return analysis;
}

}  // namespace

MemoryAnalysis analyze_memory(const trace::Trace& trace, const Diagnosis& figures,
                              const DeviceAnalysis* subject, const LogPart* own_log) {
  if (const auto chosen = choose_memory_subject(trace, figures.program, subject, own_log)) {
    return analyze_subject(*chosen, figures);
  }
  MemoryAnalysis analysis;
  for (const trace::Timeline& timeline : trace.timelines) {
    if (const auto error = memory_error_of(timeline);
        error && figures.program && figures.program->error) {
      analysis.failure = {error->requested_bytes, figures.program->error->where};
      analysis.framework = framework_of(timeline);
    }
  }
  return analysis;
}

}  // namespace gpuscope::analysis
