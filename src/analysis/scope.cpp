#include "analysis/scope.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/phases/bursts.hpp"
#include "analysis/phases/pauses.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

// Of the steady time.
struct KernelShares {
  double in_whole_graphs = 0;
  double of_no_scheme = 0;
  double with_no_limit = 0;
};

KernelShares kernel_shares(const DeviceAnalysis& analysis) {
  Ns graphs_ns = 0;
  Ns unknown_ns = 0;
  Ns no_limit_ns = 0;
  for (const Slice& slice : analysis.attribution.slices) {
    if (slice.activity != kNone) {
      const trace::Activity& activity = analysis.timeline().activities[slice.activity];
      graphs_ns += activity.work == trace::Work::graph ? slice.length_ns() : 0;
      unknown_ns += activity.work == trace::Work::kernel &&
                            analysis.run->kernels.kind_of(activity).family == Family::unknown
                        ? slice.length_ns()
                        : 0;
      if (activity.computes() && !analysis.run->operators.limit_ns(slice.activity)) {
        no_limit_ns += slice.length_ns();
      }
    }
  }
  return {analysis.share_of(graphs_ns), analysis.share_of(unknown_ns),
          analysis.share_of(no_limit_ns)};
}

void add_phases(const DeviceAnalysis& analysis, Scope& scope) {
  std::size_t steps = 0;
  for (const PhaseSpans& phase : analysis.steady.phases) {
    steps += phase.steps.size();
    if (phase.is_judged || phase.name == kWaiting || analysis.steady.chosen_by == "flags") {
      continue;
    }
    if (const Ns kernel_ns = analysis.attribution.computing.within_ns(phase.spans);
        analysis.share_of(kernel_ns) >= 0.25) {
      scope.unseen.push_back(
          fmt::format("faults in {}, whose kernels take {} (--from 0 includes them)", phase.name,
                      format_duration(trace::seconds(kernel_ns))));
    } else if (phase.name == "evaluation" || phase.name == "generation") {
      scope.unseen.push_back(fmt::format("the {}, which fell between the bursts", phase.name));
    }
  }
  scope.examined.push_back(fmt::format(
      "{} of the GPU's time{}", format_duration(trace::seconds(analysis.steady_ns)),
      steps > 0 ? ", in " + counted(static_cast<std::int64_t>(steps), "step") : std::string()));
}

// One of PyTorch's operators that has much of the time and no limit to be held to.
std::optional<Limitation> unjudged_operator(const DeviceAnalysis& analysis) {
  constexpr double kMuchOfTheTime = 0.4;
  std::map<std::string_view, Ns> times_ns;
  for (const Index at : analysis.steady_activities()) {
    const Operation& operation = analysis.run->operators.of(at);
    if (!operation.cost.flops && !operation.cost.bytes && operation.name.starts_with("aten::") &&
        !operation.inputs.empty() && analysis.timeline().activities[at].computes()) {
      times_ns[operation.name] += analysis.timeline().activities[at].length_ns();
    }
  }
  for (const auto& [name, time_ns] : times_ns) {
    if (const double share = analysis.share_of(time_ns); share >= kMuchOfTheTime) {
      return Limitation{
          fmt::format("{} takes {} of the time, and gpuscope does not know what its work needs",
                      name, format_percent(std::min(1.0, share))),
          "Call it less often or on less data, or add --kernels to `gpuscope profile` to see how "
          "well its kernels run"};
    }
  }
  return std::nullopt;
}

}  // namespace

Scope scope_of(const Evidence& evidence) {
  constexpr double kNotableShare = 0.1;
  const DeviceAnalysis& analysis = *evidence.all_phases;
  const trace::Timeline& timeline = analysis.timeline();
  Scope scope;
  add_phases(analysis, scope);
  const auto note = [&](bool is_seen, std::string_view what) {
    (is_seen ? scope.examined : scope.unseen).emplace_back(what);
  };
  note(!analysis.run->graph.calls.empty(), "the host's CUDA calls");
  const KernelShares shares = kernel_shares(analysis);
  if (shares.in_whole_graphs >= kNotableShare) {
    note(false, fmt::format("the kernels and gaps inside CUDA graphs, {} of the time",
                            format_percent(shares.in_whole_graphs)));
  }
  if (shares.in_whole_graphs >= 0.5) {
    scope.limitation = {
        fmt::format("No stall lies between the CUDA graphs, but they take {} of the time and the "
                    "capture does not show the kernels inside them",
                    format_percent(shares.in_whole_graphs)),
        "Record again with `nsys profile --cuda-graph-trace=node`, or with `gpuscope profile`"};
  } else {
    note(true, "the kernels' names and launch configs");
  }
  const Summary& summary = evidence.summary;
  note(summary.headroom.has_value(), "each operator's time against the card's limit for its work");
  if (summary.headroom) {
    note(false, "whether the program needs all that it computes, such as the work on padding");
  }
  if (summary.headroom && shares.with_no_limit >= kNotableShare) {
    note(false, fmt::format("the headroom of kernels whose work is not known, {} of the time",
                            format_percent(shares.with_no_limit)));
  }
  if (summary.estimated_flops_share >= kNotableShare) {
    note(false,
         "the shapes of most steps, which vary, so their FLOPs are estimated from their kernels' "
         "times");
  }
  if (!scope.limitation) {
    scope.limitation = unjudged_operator(analysis);
  }
  // Eager programs with nothing to fix take up to about 1.7 times their limit.
  if (constexpr double kMostHeadroom = 1.8; summary.headroom > kMostHeadroom && !scope.limitation) {
    scope.limitation = {
        fmt::format(
            "The run takes {}× what its operators need on this card, but no one cause stands out",
            format_significant(summary.headroom.value_or(1), 2)),
        "See the operators below for those that are furthest from their limits"};
  }
  if (shares.of_no_scheme >= kNotableShare && !summary.headroom) {
    note(false, fmt::format("the arithmetic of kernels from no known library, {} of the time",
                            format_percent(shares.of_no_scheme)));
  }
  note(analysis.run->kernels.counted() > 0, "hardware counters");
  note(evidence.log != nullptr, "the card's clocks and temperature");
  if (!timeline.recorded && evidence.log == nullptr) {
    note(false, "other processes on the card");
  }
  if (is_in_bursts(timeline)) {
    note(false, "short stalls between the bursts");
  }
  if (timeline.recorded && timeline.recorded->lacks_its_end) {
    note(false, "the last moments of the process, which was killed or left through _exit");
  }
  if (!timeline.gaps.empty()) {
    note(false, fmt::format("{} whose records were lost",
                            format_duration(trace::seconds(length_of_all(timeline.gaps)))));
  }
  return scope;
}

}  // namespace gpuscope::analysis
