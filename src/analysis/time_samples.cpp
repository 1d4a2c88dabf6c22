#include "analysis/time_samples.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "analysis/lines/operator_blame.hpp"
#include "analysis/operators/kernel_name.hpp"

namespace gpuscope::analysis {
namespace {

class TimeSampler {
 public:
  explicit TimeSampler(const DeviceAnalysis& analysis)
      : analysis_(&analysis),
        operators_(&analysis.run->operators),
        steps_(intersection_of(analysis.steady.parts, union_of(analysis.steady.steps))) {}

  std::vector<TimeSample> run() && {
    for (const Index at : analysis_->steady_activities()) {
      add_work(at);
    }
    PerCause<std::vector<const Slice*>> to_sample;
    for (const Slice& slice : analysis_->attribution.slices) {
      if (slice.activity != kNone) {
        continue;
      }
      const Index work = slice.in_stall ? kNone : work_behind(*analysis_, slice);
      const bool is_launch =
          slice.cause == Cause::launch_bound && work != kNone && operators_->of(work).site.where;
      if (is_launch || slice.call == kNone) {
        add_time(sample_of(is_launch ? operators_->label(work) : Label{}, 0, slice.cause), slice,
                 static_cast<double>(slice.length_ns()));
      } else {
        to_sample[slice.cause].push_back(&slice);
      }
    }
    for (const Cause cause : kCauses) {
      add_sampled(cause, to_sample[cause]);
    }
    std::erase_if(samples_, [](const TimeSample& sample) { return sample.ns <= 0; });
    std::ranges::stable_sort(samples_, std::greater{}, &TimeSample::ns);
    return std::move(samples_);
  }

  std::vector<TimeSample> run_over_shapes() && {
    for (Index at = 0; const trace::Activity& activity : analysis_->timeline().activities) {
      if (activity.device == analysis_->device && operators_->label(at).has_shapes) {
        add_work(at);
      }
      ++at;
    }
    std::ranges::stable_sort(samples_, std::greater{}, &TimeSample::ns);
    return std::move(samples_);
  }

 private:
  bool is_in_step(const Span& span) const {
    return !overlapping(steps_, {span.end_ns - 1, span.end_ns}).empty();
  }

  void add_time(TimeSample& sample, const Span& when, double ns) const {
    sample.ns += ns;
    sample.in_steps_ns += is_in_step(when) ? ns : 0;
  }

  TimeSample& sample_of(const Label& label, trace::NameId kernel, Cause cause, bool idles = true) {
    const std::uint64_t key = std::uint64_t{label.operation} << 32U | kernel;
    std::vector<std::size_t>& known = by_operation_[key];
    const auto same = std::ranges::find_if(known, [&](std::size_t at) {
      const TimeSample& one = samples_[at];
      return one.cause == cause && one.has_shapes == label.has_shapes && one.is_idle == idles;
    });
    if (same != known.end()) {
      return samples_[*same];
    }
    known.push_back(samples_.size());
    return samples_.emplace_back(TimeSample{operators_->all()[label.operation].site,
                                            label.operation, label.has_shapes, kernel, cause,
                                            idles});
  }

  void add_work(Index at) {
    const trace::Activity& activity = analysis_->timeline().activities[at];
    const Label& label = operators_->label(at);
    TimeSample& sample =
        sample_of(label, activity.name, analysis_->run->graph.nodes[at].cause, /*idles=*/false);
    add_time(sample, activity, static_cast<double>(activity.length_ns()));
    sample.launches += activity.launches();
    if (const std::optional<double> limit_ns =
            label.has_shapes ? operators_->limit_ns(at) : std::nullopt) {
      const Cost& cost = operators_->of(at).cost;
      sample.flops += cost.flops.value_or(0) * cost.needed_share * label.part;
      sample.bytes += cost.bytes.value_or(0) * label.part;
      sample.limit_ns += *limit_ns;
    }
  }

  // A recording has a stack for few moments, and those stand for the rest by their weights.
  void add_sampled(Cause cause, std::span<const Slice* const> slices) {
    const Stacks& stacks = analysis_->run->stacks;
    const trace::Timeline& timeline = analysis_->timeline();
    std::map<std::tuple<trace::FrameId, std::optional<Where>, std::uint32_t>, TimeSample> seen;
    TimeSample weights;
    sample_moments(*analysis_, slices, [&](const Slice& slice, std::uint32_t thread, Ns time_ns) {
      const auto [stack, weight] = stacks.weighted_user_stack_at(thread, time_ns);
      const Index work = slice.in_stall ? kNone : work_behind(*analysis_, slice);
      const Label label = work == kNone ? Label{} : operators_->label(work);
      TimeSample& sample =
          seen[{stacks.innermost_frame(stack), stacks.where_in(stack), label.operation}];
      sample.has_shapes = label.has_shapes;
      add_time(sample, slice, weight);
      add_time(weights, slice, weight);
    });
    TimeSample total;
    for (const Slice* slice : slices) {
      add_time(total, *slice, static_cast<double>(slice->length_ns()));
    }
    const auto part_of = [](double whole, double weight, double weights_sum) {
      return weights_sum > 0 ? whole * weight / weights_sum : 0;
    };
    for (auto& [key, sample] : seen) {
      const auto& [frame, where, operation] = key;
      sample.site = site_of(timeline, frame, timeline.recorded.has_value());
      sample.site.where = where;
      sample.operation = operation;
      sample.cause = cause;
      sample.is_idle = true;
      sample.ns = part_of(total.ns, sample.ns, weights.ns);
      sample.in_steps_ns = part_of(total.in_steps_ns, sample.in_steps_ns, weights.in_steps_ns);
      samples_.push_back(std::move(sample));
    }
    TimeSample& unseen = sample_of({}, 0, cause);
    unseen.ns += weights.ns > 0 ? 0 : total.ns;
    unseen.in_steps_ns += weights.in_steps_ns > 0 ? 0 : total.in_steps_ns;
  }

  const DeviceAnalysis* analysis_;
  const Operators* operators_;
  std::vector<Span> steps_;
  std::vector<TimeSample> samples_;
  std::unordered_map<std::uint64_t, std::vector<std::size_t>> by_operation_;
};

template <class Row>
std::vector<Row> heaviest_rows(const auto& rows_by_key, const auto& weight) {
  constexpr std::size_t kMostRows = 100;
  std::vector<Row> rows;
  rows.reserve(rows_by_key.size());
  for (const auto& [key, row] : rows_by_key) {
    rows.push_back(row);
  }
  std::ranges::stable_sort(rows, std::greater{}, weight);
  rows.resize(std::min(rows.size(), kMostRows));
  return rows;
}

}  // namespace

std::vector<TimeSample> time_samples(const DeviceAnalysis& analysis) {
  return TimeSampler(analysis).run();
}

std::vector<TimeSample> samples_with_shapes(const DeviceAnalysis& analysis) {
  return TimeSampler(analysis).run_over_shapes();
}

std::optional<PerStep> per_step_table(const DeviceAnalysis& analysis,
                                      const std::vector<TimeSample>& samples) {
  const SteadyPart& steady = analysis.steady;
  if (steady.steps.empty()) {
    return std::nullopt;
  }
  const double ms_per_ns = 1e-6 / static_cast<double>(steady.steps.size());
  std::map<std::optional<Where>, StepLine> lines;
  std::map<std::pair<std::string, bool>, StepOperator> operators;
  // The heaviest sample comes first, and so gives a line its operator and an operator its type.
  for (const TimeSample& sample : samples) {
    if (sample.in_steps_ns <= 0) {
      continue;
    }
    const Operation& operation = analysis.run->operators.all()[sample.operation];
    const double ms = sample.in_steps_ns * ms_per_ns;
    StepLine& line =
        lines.try_emplace(sample.site.where, StepLine{sample.site.where}).first->second;
    (sample.is_idle ? line.idle_ms : line.gpu_ms) += ms;
    if (!line.called && !operation.called.empty()) {
      line.called = operation.called;
    }
    if (!sample.is_idle) {
      constexpr std::size_t kKernelLetters = 80;
      const std::string name =
          operation.name.empty()
              ? short_name(analysis.timeline().names[sample.kernel], kKernelLetters)
              : operation.name;
      StepOperator& row =
          operators
              .try_emplace({name, operation.is_backward}, StepOperator{name, operation.is_backward})
              .first->second;
      row.gpu_ms += ms;
      if (const std::string_view dtype = name_of(operation.cost.dtype);
          !row.dtype && !dtype.empty()) {
        row.dtype = dtype;
      }
    }
  }
  const Ns steps_ns = length_of_all(intersection_of(steady.parts, union_of(steady.steps)));
  return PerStep{
      static_cast<double>(steps_ns) * ms_per_ns,
      heaviest_rows<StepLine>(lines, [](const StepLine& one) { return one.gpu_ms + one.idle_ms; }),
      heaviest_rows<StepOperator>(operators, &StepOperator::gpu_ms)};
}

}  // namespace gpuscope::analysis
