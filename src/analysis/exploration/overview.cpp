#include "analysis/exploration/overview.hpp"

#include <algorithm>
#include <cmath>

namespace gpuscope::analysis::exploration {
namespace {

constexpr std::size_t kMostOfAnOverview = 1200;

std::optional<Cause> heaviest_cause(const PerCause<Ns>& times_ns) {
  const Cause most =
      *std::ranges::max_element(kCauses, {}, [&](Cause one) { return times_ns[one]; });
  return times_ns[most] > 0 ? std::optional(most) : std::nullopt;
}

void split_into(const std::vector<Span>& spans, Ns count, std::vector<Bin>& bins) {
  const Ns each_ns = length_of_all(spans) / count + 1;
  for (const Span& span : spans) {
    for (Ns from_ns = span.start_ns; from_ns < span.end_ns; from_ns += each_ns) {
      bins.push_back({{from_ns, std::min(from_ns + each_ns, span.end_ns)}});
    }
  }
}

auto slices_from(const DeviceAnalysis& analysis, Ns time_ns) {
  return std::ranges::upper_bound(analysis.attribution.slices, time_ns, {}, &Span::end_ns);
}

Span longest_gap(const DeviceAnalysis& analysis, Span within) {
  Span longest{within.start_ns, within.start_ns};
  for (auto slice = slices_from(analysis, within.start_ns);
       slice != analysis.attribution.slices.end() && slice->start_ns < within.end_ns; ++slice) {
    if (slice->activity == kNone && slice->length_ns() > longest.length_ns()) {
      longest = {slice->start_ns, slice->end_ns};
    }
  }
  return longest;
}

Span typical_of(const std::vector<Span>& steps) {
  const Ns median_ns = median_length_ns(steps);
  return *std::ranges::find(steps, median_ns, &Span::length_ns);
}

}  // namespace

std::vector<Bin> bins_of(const DeviceAnalysis& analysis) {
  const trace::Timeline& timeline = analysis.timeline();
  const std::vector<Span> traced = difference_of(
      timeline.recorded ? timeline.recorded->bursts : std::vector<Span>{{0, timeline.end_ns}},
      std::span(timeline.gaps).first(std::min(timeline.gaps.size(), kMostOfAnOverview)));
  // A long start-up must not take the bins that the loop needs.
  const std::vector<Span> steady{analysis.steady.span};
  std::vector<Bin> bins;
  split_into(intersection_of(traced, steady), kMostOfAnOverview, bins);
  split_into(difference_of(traced, steady), kMostOfAnOverview / 4, bins);
  std::ranges::sort(bins, {}, &Span::start_ns);
  bins.resize(std::min(bins.size(), 3 * kMostOfAnOverview));
  for (Bin& bin : bins) {
    PerCause<Ns> work_ns;
    PerCause<Ns> idle_ns;
    for (auto slice = slices_from(analysis, bin.start_ns);
         slice != analysis.attribution.slices.end() && slice->start_ns < bin.end_ns; ++slice) {
      (slice->activity == kNone ? idle_ns : work_ns)[slice->cause] +=
          overlap_of(*slice, bin).length_ns();
    }
    bin.busy_share =
        trace::seconds(analysis.attribution.busy.within_ns(bin)) / trace::seconds(bin.length_ns());
    bin.work_cause = heaviest_cause(work_ns);
    bin.idle_cause = heaviest_cause(idle_ns);
  }
  return bins;
}

std::vector<NamedTime> phases_of(const DeviceAnalysis& analysis) {
  std::vector<NamedTime> phases;
  for (const PhaseSpans& phase : analysis.steady.phases) {
    for (const Span& span : phase.spans) {
      phases.push_back({span, phase.name});
    }
  }
  std::ranges::stable_sort(phases, std::greater{}, &Span::length_ns);
  phases.resize(std::min(phases.size(), kMostOfAnOverview));
  std::ranges::sort(phases, {}, &Span::start_ns);
  return phases;
}

std::vector<Span> steps_of(const DeviceAnalysis& analysis) {
  const std::span<const Span> steps = analysis.steady.steps;
  const std::size_t stride = steps.size() / kMostOfAnOverview + 1;
  std::vector<Span> kept;
  for (std::size_t at = 0; at < steps.size(); at += stride) {
    kept.push_back(*std::ranges::max_element(steps.subspan(at, std::min(stride, steps.size() - at)),
                                             {}, &Span::length_ns));
  }
  return kept;
}

std::vector<Window> windows_of(const DeviceAnalysis& analysis) {
  constexpr std::size_t kMostWindows = 5;
  const SteadyPart& steady = analysis.steady;
  std::vector<Window> windows;
  const auto add = [&](const Span& span, const std::string& name, Ns focus_ns) {
    if (span.length_ns() > 0 && windows.size() < kMostWindows &&
        std::ranges::none_of(windows, [&](const Window& other) {
          return overlap_of(span, other).length_ns() > 0;
        })) {
      windows.push_back({{span, name}, focus_ns});
    }
  };
  if (steady.steps.empty()) {
    add(steady.span, "Longest gap", longest_gap(analysis, steady.span).start_ns);
    return windows;
  }
  const Span typical = typical_of(steady.steps);
  add(typical, "Typical step", typical.start_ns);
  const Span worst = *std::ranges::max_element(steady.steps, {}, &Span::length_ns);
  add(worst, "Worst step", longest_gap(analysis, worst).start_ns);
  if (const Span gap = longest_gap(analysis, steady.span); gap.length_ns() > typical.length_ns()) {
    const Ns margin_ns = typical.length_ns() / 4;
    add({std::max<Ns>(0, gap.start_ns - margin_ns), gap.end_ns + margin_ns}, "Longest gap",
        gap.start_ns);
  }
  for (const PhaseSpans& phase : steady.phases) {
    if (!phase.is_longest_loop && !phase.steps.empty()) {
      const Span step = typical_of(phase.steps);
      add(step, "Typical step of " + phase.name, step.start_ns);
    }
  }
  return windows;
}

}  // namespace gpuscope::analysis::exploration
