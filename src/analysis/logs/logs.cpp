#include "analysis/logs/logs.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/logs/active_time.hpp"
#include "analysis/logs/log_match.hpp"
#include "analysis/rules/evidence.hpp"
#include "analysis/series.hpp"
#include "analysis/trace/cards.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

using trace::GpuLog;
using trace::Sample;

void add_log_figures(const LogPart& part, const ActiveUtilization& active, DeviceUse& use) {
  const std::size_t measured = part.measured();
  use.samples = measured > 0 ? measured : part.size();
  use.logged_utilization = part.mean(&Sample::utilization);
  use.active_utilization = active.mean;
  use.active_samples = active.samples;
  if (const std::optional<double> used_bytes = part.most(&Sample::used_bytes)) {
    use.logged_memory_bytes = std::llround(*used_bytes);
  }
  use.utilization = use.utilization ? use.utilization : use.logged_utilization;
}

std::optional<double> span_s_of(const LogPart& part) {
  return !part.empty() && part[0].at_s ? std::optional(*part[part.size() - 1].at_s - *part[0].at_s)
                                       : std::nullopt;
}

void keep_within(const Bounds& bounds, std::vector<LogPart>& parts) {
  for (LogPart& part : parts) {
    if (!part[0].at_s) {
      throw UsageError(
          "--from and --to need times, and the log has none; add timestamp to its columns");
    }
    part = part.within(&Sample::at_s, trace::seconds(bounds.from_ns.value_or(0)),
                       trace::seconds(bounds.to_ns.value_or(INT64_MAX)));
  }
  std::erase_if(parts, [](const LogPart& part) { return part.empty(); });
  if (parts.empty()) {
    throw UsageError(
        "the log has no sample between --from and --to; they count seconds from its first");
  }
}

// Null where the two have no clock in common: a framework's profiler keeps its own.
std::optional<LogPart> steady_part(const trace::Timeline* timeline, const Diagnosis& diagnosis,
                                   const LogPart& whole) {
  if (timeline == nullptr || !diagnosis.steady || timeline->profiler == trace::Profiler::pytorch ||
      timeline->profiler == trace::Profiler::xla) {
    return std::nullopt;
  }
  const double from_s = trace::seconds(timeline->origin_ns) + diagnosis.steady->from_s;
  const double to_s = trace::seconds(timeline->origin_ns) + diagnosis.steady->to_s;
  if (!whole[0].elapsed_s || whole[0].elapsed_s > to_s ||
      whole[whole.size() - 1].elapsed_s < from_s) {
    return std::nullopt;
  }
  return whole.within(&Sample::elapsed_s, from_s, to_s);
}

// The log goes on while gpuscope waits for other ranks' marks.
LogPart until_window_ends(const trace::Timeline* timeline, const Diagnosis& diagnosis,
                          const LogPart& whole) {
  constexpr double kLastSampleS = 0.25;
  if (timeline == nullptr || !timeline->recorded || !timeline->recorded->ending.outside_window ||
      !diagnosis.steady || !whole[0].elapsed_s) {
    return whole;
  }
  return whole.within(
      &Sample::elapsed_s, 0,
      trace::seconds(timeline->origin_ns) + diagnosis.steady->capture_s + kLastSampleS);
}

// These readings look back by up to a second, so the first of a part describe what came before it.
void add_activity(const LogPart& part, bool is_steady_part, Summary& summary) {
  const LogPart samples = is_steady_part && !part.empty()
                              ? part.within(&Sample::elapsed_s, *part[0].elapsed_s + 1, HUGE_VAL)
                              : part;
  summary.sm_activity = samples.mean(&Sample::sm_activity);
  summary.sm_occupancy = samples.mean(&Sample::sm_occupancy);
  summary.tensor_activity = samples.mean(&Sample::tensor_activity);
  summary.dram_activity = samples.mean(&Sample::dram_activity);
  summary.cpu_load = samples.mean(&Sample::cpu_load);
  summary.busiest_core_load = samples.mean(&Sample::busiest_core_load);
}

// The card's own count includes what a framework's leaves out, such as the CUDA context.
void add_memory(const LogPart& part, Summary& summary) {
  const std::optional<double> used_bytes = part.most(&Sample::used_bytes);
  const std::optional<double> total_bytes = part.most(&Sample::total_bytes);
  if (used_bytes && std::llround(*used_bytes) > summary.peak_memory_bytes.value_or(-1)) {
    summary.peak_memory_bytes = std::llround(*used_bytes);
  }
  if (total_bytes && !summary.memory_bytes) {
    summary.memory_bytes = std::llround(*total_bytes);
  }
}

void warn_of_holes(const LogPart& part, Diagnosis& diagnosis) {
  constexpr double kLeastShareSaid = 0.1;
  const double span_s = span_s_of(part).value_or(0);
  if (const double unobserved_s = part.unobserved_s(); unobserved_s > kLeastShareSaid * span_s) {
    diagnosis.warnings.push_back(
        fmt::format("{:?} has no rows for {} of its {}, and that time does not count in its means",
                    part.log().file, format_duration(unobserved_s), format_duration(span_s)));
  }
}

void describe_subject(const LogPart& part, bool is_steady_part, LogAnalysis& joined) {
  warn_of_holes(part, joined.diagnosis);
  add_activity(part, is_steady_part, joined.diagnosis.summary);
  joined.subject = part;
}

void join_timeline(const std::vector<LogPart>& parts, const trace::Timeline* timeline,
                   LogAnalysis& joined) {
  Diagnosis& diagnosis = joined.diagnosis;
  const std::vector<ActiveUtilization> active = active_utilizations(parts);
  for (std::int64_t at = 0; DeviceUse& use : diagnosis.devices) {
    const bool is_subject = at++ == diagnosis.subject;
    const LogMatch match =
        match_log(parts, use, is_subject ? diagnosis.summary.memory_bytes.value_or(0) : 0,
                  timeline == nullptr ? "" : timeline->file, diagnosis.devices.size() == 1);
    if (match.part == nullptr) {
      if (is_subject) {
        diagnosis.warnings.push_back(
            fmt::format("left out the {} log: {}", parts.front().log().tool, match.mismatch));
      }
      continue;
    }
    // The steady part has no idle ends.
    const std::optional<LogPart> steady = steady_part(timeline, diagnosis, *match.part);
    const LogPart& part = steady ? *steady : *match.part;
    add_log_figures(part,
                    steady ? utilization_throughout(*steady)
                           : active[static_cast<std::size_t>(match.part - parts.data())],
                    use);
    if (is_subject) {
      // The peak of memory may lie in the warm-up, and a larger batch must fit there too. A whole
      // card's says nothing of one of its slices.
      if (!trace::is_mig_slice(use.name.value_or(""))) {
        add_memory(until_window_ends(timeline, diagnosis, *match.part), diagnosis.summary);
      }
      describe_subject(part, steady.has_value(), joined);
    }
  }
}

// The card that is throttled, or else the busiest.
std::size_t subject_among(const std::vector<LogPart>& parts,
                          const std::vector<DeviceUse>& devices) {
  std::size_t busiest = 0;
  // Under MIG, only the memory shows which card works.
  const auto load = [&](std::size_t at) {
    const std::optional<double> busy =
        devices[at].utilization ? devices[at].utilization : parts[at].mean(&Sample::sm_activity);
    return std::pair(busy, busy ? std::nullopt : parts[at].most(&Sample::used_bytes));
  };
  for (std::size_t at = 0; at < parts.size(); ++at) {
    if (rule_of(Cause::throttled).find({.log = &parts[at]})) {
      return at;
    }
    busiest = load(at) > load(busiest) ? at : busiest;
  }
  return busiest;
}

void stand_alone(const std::vector<LogPart>& parts, LogAnalysis& joined) {
  Diagnosis& diagnosis = joined.diagnosis;
  const std::vector<ActiveUtilization> active = active_utilizations(parts);
  for (std::size_t at = 0; at < parts.size(); ++at) {
    const GpuLog& log = parts[at].log();
    DeviceUse& use = diagnosis.devices.emplace_back(DeviceUse{log.device});
    use.name = log.name.empty() ? std::nullopt : std::optional(log.name);
    use.uuid = log.uuid.empty() ? std::nullopt : std::optional(log.uuid);
    use.span_s = span_s_of(parts[at]);
    add_log_figures(parts[at], active[at], use);
  }
  const std::size_t subject = subject_among(parts, diagnosis.devices);
  diagnosis.subject = subject;
  if (const std::optional<double> utilization = diagnosis.devices[subject].utilization) {
    diagnosis.series = utilization_over_time(parts[subject]);
    diagnosis.summary.idle_share = 1 - *utilization;
  }
  if (!diagnosis.recording) {
    diagnosis.limitation = {
        fmt::format("A log of {} shows how often a kernel ran, but not why none did, nor how well",
                    parts[subject].log().tool),
        "Run the program under `gpuscope profile`, or analyze a trace by torch.profiler or `nsys "
        "profile` together with this log"};
  }
  add_memory(parts[subject], diagnosis.summary);
  describe_subject(parts[subject], false, joined);
}

}  // namespace

LogAnalysis join_logs(const std::vector<GpuLog>& logs, const Bounds& bounds,
                      const trace::Timeline* timeline, Diagnosis figures) {
  LogAnalysis joined{std::move(figures)};
  const Diagnosis& diagnosis = joined.diagnosis;
  // Where the program gave the GPU nothing, the log is of others' work.
  if (logs.empty() || (diagnosis.devices.empty() && diagnosis.recording && !diagnosis.limitation)) {
    return joined;
  }
  std::vector<LogPart> parts(logs.begin(), logs.end());
  if (!diagnosis.devices.empty()) {
    join_timeline(parts, timeline, joined);
    return joined;
  }
  if (timeline != nullptr && timeline->recorded && timeline->recorded->was_attached &&
      parts.size() > 1) {
    // Only a card that lists the program is known to be its own.
    std::erase_if(parts, [&](const LogPart& part) {
      return std::ranges::none_of(timeline->recorded->card_users,
                                  [&](const trace::CardUsers& card) {
                                    return lower_case(card.uuid) == lower_case(part.log().uuid);
                                  });
    });
    if (parts.empty()) {
      return joined;
    }
  }
  if (bounds.from_ns || bounds.to_ns) {
    keep_within(bounds, parts);
  }
  stand_alone(parts, joined);
  if (!diagnosis.recording) {
    joined.all = std::move(parts);
  }
  return joined;
}

}  // namespace gpuscope::analysis
