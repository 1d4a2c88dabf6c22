// The host does something else than dispatch between two calls. This rule finds every such stall,
// and later ones claim those that are theirs.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "analysis/phases/pauses.hpp"
#include "analysis/remedies/terms.hpp"
#include "analysis/rules/evidence.hpp"
#include "analysis/rules/outside_view.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::rules::host_stall {
namespace {

using trace::kMicrosecond;
using trace::Range;
using trace::Timeline;
using trace::Work;

// From 0 at `low` to 1 at `high`, so that nothing jumps at a threshold.
double ramp(double value, double low, double high) {
  return std::clamp((value - low) / (high - low), 0.0, 1.0);
}

// Tells stalls from the dispatch that goes before every launch.
class StallFinder {
 public:
  StallFinder(const IndexedTimeline& records, Graph& graph)
      : timeline_(records.timeline), stacks_(&records.stacks), graph_(&graph) {}

  void run() {
    find_costly_sites();
    for (HostCall& call : graph_->calls) {
      if (static_cast<double>(call.pause_ns()) >
          kFirstDoubt * static_cast<double>(shortest_stall_ns_)) {
        judge(call);
      }
    }
  }

 private:
  // Of the longest ordinary dispatch. From there on a pause is ever more likely a stall.
  static constexpr double kFirstDoubt = 0.7;

  // The part of the pause outside the operators whose calls lie around it.
  Ns between_operators_ns(const HostCall& call) const {
    const auto operator_around = [&](const HostCall& one) -> const Span& {
      const std::vector<const Range*> stack = stacks_->at(one.thread, one.start_ns);
      const auto outer = std::ranges::find(stack, trace::RangeKind::operation, &Range::kind);
      return outer == stack.end() ? static_cast<const Span&>(one) : **outer;
    };
    const Ns from_ns =
        call.before == kNone
            ? 0
            : std::max(call.pause_start_ns, operator_around(graph_->calls[call.before]).end_ns);
    return operator_around(call).start_ns - from_ns;
  }

  // How far a pause that is not surely a stall is too long for dispatch, from 0 to 1.
  double beyond_dispatch(const HostCall& call) const {
    // What a program does with a value that it has just read back belongs to the round trip.
    const bool follows_trip = call.before != kNone && graph_->calls[call.before].is_round_trip;
    const auto least_ns =
        static_cast<double>(follows_trip ? 350 * kMicrosecond : shortest_stall_ns_);
    if (static_cast<double>(call.pause_ns()) <= kFirstDoubt * least_ns ||
        call.pause_ns() >= kSurelyStallNs) {
      return 0;
    }
    return ramp(static_cast<double>(std::min(call.pause_ns(), between_operators_ns(call))),
                kFirstDoubt * least_ns, (1 + kFirstDoubt) * least_ns);
  }

  // A place in the program, by what is launched or called on either side of it.
  using Site = std::pair<trace::NameId, trace::NameId>;
  Site site_of(const HostCall& call) const {
    const auto name_of = [&](const HostCall& one) {
      return one.launched == kNone ? one.name : timeline_->activities[one.launched].name;
    };
    return {call.before == kNone ? 0 : name_of(graph_->calls[call.before]), name_of(call)};
  }

  // A shorter pause is the program's own work, and not the long tail of dispatch, where one place
  // makes it again and again for a good part of the time, or all such places do for most of it.
  void find_costly_sites() {
    constexpr double kCostlyShare = 0.12;
    std::vector<Ns> pauses_ns;
    double loop_ns = 0;
    for (const HostCall& call : graph_->calls) {
      pauses_ns.push_back(call.pause_ns());
      loop_ns += static_cast<double>(std::min(call.pause_ns(), kSurelyStallNs) +
                                     std::min(call.length_ns(), 10 * kSurelyStallNs));
    }
    if (!pauses_ns.empty()) {
      std::ranges::nth_element(pauses_ns, pauses_ns.begin() + std::ssize(pauses_ns) / 2);
      shortest_stall_ns_ =
          std::clamp(10 * std::min(pauses_ns[pauses_ns.size() / 2], kShortestStallNs),
                     150 * kMicrosecond, kShortestStallNs);
    }
    std::map<Site, double> totals_ns;
    for (const HostCall& call : graph_->calls) {
      if (const double weight = beyond_dispatch(call); weight > 0) {
        totals_ns[site_of(call)] +=
            std::min(1.0, 4 * weight) * static_cast<double>(call.pause_ns());
      }
    }
    double all_ns = 0;
    for (const auto& [site, total_ns] : totals_ns) {
      all_ns += total_ns;
    }
    for (const auto& [site, total_ns] : totals_ns) {
      site_weights_[site] = std::max(ramp(total_ns / loop_ns, kCostlyShare, 1.5 * kCostlyShare),
                                     ramp(all_ns / loop_ns, 0.5, 0.8));
    }
  }

  // How surely a pause with no name is a stall, from 0 to 1.
  double weight_of(const HostCall& call) const {
    const double by_length = ramp(static_cast<double>(call.pause_ns()), 0.75 * kSurelyStallNs,
                                  static_cast<double>(kSurelyStallNs));
    const auto site = by_length < 1 ? site_weights_.find(site_of(call)) : site_weights_.end();
    return site == site_weights_.end() || site->second <= by_length
               ? by_length
               : std::max(by_length, site->second * beyond_dispatch(call));
  }

  // The hint that covers at least half of the pause.
  Hint hint_during(const HostCall& call) const {
    constexpr int kSamples = 8;
    std::map<Hint, int> votes;
    for (int sample = 0; sample < kSamples; ++sample) {
      const Ns time_ns = call.pause_start_ns + call.pause_ns() / kSamples * sample +
                         call.pause_ns() / kSamples / 2;
      Hint hint = stacks_->hint_of(stacks_->user_stack_at(call.thread, time_ns));
      if (hint == Hint::none && call.before != kNone &&
          graph_->calls[call.before].thread != call.thread) {
        hint = stacks_->hint_of(stacks_->at(graph_->calls[call.before].thread, time_ns));
      }
      if (hint != Hint::none && ++votes[hint] == kSamples / 2) {
        return hint;
      }
    }
    return Hint::none;
  }

  void judge(HostCall& call) const {
    const Hint hint = hint_during(call);
    const bool is_long = call.pause_ns() >= kSurelyStallNs;
    const double if_named = call.pause_ns() >= shortest_stall_ns_ ? 1 : 0;
    const double weight = hint == Hint::none ? weight_of(call) : if_named;
    if (weight == 0 || (!is_long && hint == Hint::waiting)) {
      return;
    }
    const Ns own_ns =
        call.pause_ns() - std::max(kDispatchNs, hint == Hint::none ? staging_ns(call) : 0);
    call.stalled_ns = static_cast<Ns>(weight * static_cast<double>(own_ns));
    call.may_be_dispatch = weight < 1;
    call.stall_hint = hint;
    call.stalls_in_operator =
        is_long && hint == Hint::none && 2 * between_operators_ns(call) < call.pause_ns();
  }

  // XLA first copies a host array into pinned memory, with no CUDA call and, in a recording, no
  // range to show it. That is the end of the pause, for which the program is on the line that
  // launches.
  Ns staging_ns(const HostCall& call) const {
    constexpr std::int64_t kSlowestNsPerByte = 2;
    constexpr Ns kSamples = 16;
    const RecordedLines* const lines = stacks_->recorded();
    if (lines == nullptr || !graph_->is_xla || call.launched == kNone ||
        timeline_->activities[call.launched].work != Work::upload) {
      return 0;
    }
    const std::uint32_t launching = lines->next_called_stack(call.start_ns);
    const Ns most_ns =
        std::min(call.pause_ns(), kSlowestNsPerByte * timeline_->activities[call.launched].bytes);
    for (Ns sample = 1; sample < kSamples && launching != 0; ++sample) {
      const Ns back_ns = most_ns / kSamples * sample;
      const std::uint32_t stack = lines->look(lines->main_thread(), call.start_ns - back_ns).stack;
      if (stack != 0 && stack != launching) {
        return back_ns;
      }
    }
    return most_ns;
  }

  const Timeline* timeline_;
  const Stacks* stacks_;
  Graph* graph_;
  std::map<Site, double> site_weights_;
  Ns shortest_stall_ns_ = kShortestStallNs;
};

void mark_stalls(const IndexedTimeline& records, Graph& graph) {
  StallFinder(records, graph).run();
}

// With no launch to go by, the length of a gap is all that there is.
void mark_work(const IndexedTimeline& records, Graph& graph) {
  const trace::Timeline& timeline = *records.timeline;
  for (Index at = 0; const trace::Activity& activity : timeline.activities) {
    Node& node = graph.nodes[at++];
    if (node.call == kNone && activity.start_ns - ready_ns(timeline, node) >= trace::kMillisecond) {
      node.gap_cause = Cause::host_stall;
    }
  }
}

// Not persistent_workers: with pin_memory, PyTorch then waits 5 s for each worker at exit.
constexpr Advice kLoading{
    "Load batches in the background: DataLoader(num_workers=8, pin_memory=True); if it has workers "
    "already, add more or make each item cheaper",
    "Load the next batches in the background, with the loader's workers or a prefetching thread",
    "Load batches in the background: dataset.map(f, "
    "num_parallel_calls=tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)",
    "Load the next batch on another thread while the GPU works"};

constexpr Advice kOther{
    "Take that code out of the loop or overlap it with the GPU: compute it on the GPU or once, "
    "preprocess in DataLoader workers, or log every so many steps",
    "Take that code out of the loop, or run it after dispatching the next step and before reading "
    "any result",
    "Take that code out of the loop, or move it into the tf.data pipeline with "
    ".prefetch(tf.data.AUTOTUNE)",
    "Take that code out of the loop, or run it on another thread while the GPU works"};

constexpr Advice kSaveInTheBackground{
    "Save less often, or copy the state to the host and write it on another thread, as "
    "torch.distributed.checkpoint.async_save does",
    "Save less often, or in the background, with Orbax's AsyncCheckpointer",
    "Save less often, or in the background, with tf.train.CheckpointOptions(enable_async=True)",
    "Save less often, or hand the writing to another thread"};

constexpr std::string_view kLockedOut =
    "waits, most likely because another thread holds Python's interpreter lock (the GIL)";

std::pair<std::string_view, std::string> doing_and_fix(Hint hint, Framework framework) {
  switch (hint) {
    case Hint::loading:
      return {"loads data", kLoading.in(framework)};
    case Hint::sleeping:
      return {"sleeps",
              "Remove the sleep; if it stands in for other work, do that on another thread while "
              "the GPU runs"};
    case Hint::collecting:
      return {"collects garbage",
              "Take gc.collect() out of the loop, or call it every few hundred steps; gc.freeze() "
              "after set-up makes it cheap"};
    case Hint::writing:
      return {"writes logs or files",
              "Log and save less often, or hand the writing to another thread"};
    case Hint::receiving:
      return {"waits for another thread or process",
              "Speed up what fills that queue, or run more of it side by side"};
    case Hint::locked_out:
      return {kLockedOut,
              "Move that thread's work to another process, such as a DataLoader's worker or a "
              "ProcessPoolExecutor: only one thread of a process runs Python at a time"};
    case Hint::locked_out_by_pinning:
      return {kLockedOut,
              "Make the loader's batches smaller in bytes, since its pinning thread holds the lock "
              "as it frees each: return images as uint8, and convert them on the GPU"};
    default:
      return {"runs code that launches nothing", kOther.in(framework)};
  }
}

// A thread that waits for the interpreter's lock stalls on any line.
Blame locate(const DeviceAnalysis& analysis) {
  const std::vector<const Slice*> slices = slices_of(analysis, Cause::host_stall);
  const Blame own = blame(analysis, slices);
  return analysis.timeline().recorded && own.hint == Hint::none
             ? blame_another_thread(analysis, slices).value_or(own)
             : own;
}

// A loop that does not train may take its clients' requests from a queue, and those come no sooner.
bool may_wait_for_clients(const Evidence& evidence) {
  if (std::ranges::any_of(evidence.all_phases->steady.phases, &PhaseSpans::trains)) {
    return false;
  }
  const DeviceAnalysis& analysis = *evidence.device;
  const RequestWaits& requests = analysis.run->requests;
  Ns balance_ns = 0;
  for (const Slice* slice : slices_of(analysis, Cause::host_stall)) {
    const std::uint32_t thread = analysis.run->graph.calls[slice->call].thread;
    const Ns time_ns = slice->start_ns + slice->length_ns() / 2;
    const bool is_open =
        requests.receives(thread, time_ns) && !requests.another_thread_works(thread, time_ns);
    balance_ns += is_open ? slice->length_ns() : -slice->length_ns();
  }
  return balance_ns > 0;
}

// Whether a good part of the stalls is in starting or ending a loader's processes.
bool restarts_workers(const DeviceAnalysis& analysis) {
  constexpr Ns kLookEveryNs = 2 * trace::kMillisecond;
  std::int64_t balance = 0;
  for (const Slice* slice : slices_of(analysis, Cause::host_stall)) {
    const std::uint32_t thread = analysis.run->graph.calls[slice->call].thread;
    const Ns stride_ns = std::max(kLookEveryNs, slice->length_ns() / 64);
    for (Ns time_ns = slice->start_ns + stride_ns / 2; time_ns < slice->end_ns;
         time_ns += stride_ns) {
      const bool restarts = std::ranges::any_of(
          analysis.run->stacks.user_stack_at(thread, time_ns), [&](const Range* range) {
            return contains_any(analysis.timeline().names[range->name],
                                {"): _get_iterator", "): _shutdown_workers"});
          });
      balance += (restarts ? 3 : -1) * stride_ns;
    }
  }
  return balance > 0;
}

// Whether most of the pauses' time ends in an upload.
bool prepares_uploads(const DeviceAnalysis& analysis) {
  Ns balance_ns = 0;
  for (const HostCall& call : analysis.steady_calls()) {
    if (call.stall_cause == Cause::host_stall) {
      const bool uploads = call.launched != kNone &&
                           analysis.timeline().activities[call.launched].work == Work::upload;
      balance_ns += uploads ? call.stalled_ns : -call.stalled_ns;
    }
  }
  return balance_ns > 0;
}

Verdict explain(const Evidence& evidence, const Blame& blame, Finding finding) {
  const DeviceAnalysis& analysis = *evidence.device;
  std::vector<Ns> pauses_ns;
  Ns longest_ns = 0;
  Ns tracing_ns = 0;
  for (const HostCall& call : analysis.steady_calls()) {
    if (call.stalled_ns > 0 && call.stall_cause == Cause::host_stall) {
      pauses_ns.push_back(call.pause_ns());
      longest_ns = std::max(longest_ns, call.pause_ns());
      tracing_ns += call.tracing_ns;
    }
  }
  if (5 * tracing_ns > std::reduce(pauses_ns.begin(), pauses_ns.end())) {
    finding.caveat =
        "That code makes so many calls that recording them slowed it, and the gain may be less; ";
    *finding.caveat += evidence.summary.is_rocm() ? "a trace without stacks slows it less"
                                                  : "`gpuscope profile` does not slow it";
  }
  // One sleep among a host's many hiccups is not ten sleeps.
  const std::size_t brief = std::erase_if(pauses_ns, [&](Ns ns) { return ns < longest_ns / 20; });
  auto [doing, fix] = doing_and_fix(blame.hint, analysis.run->framework);
  if (blame.hint == Hint::loading && analysis.run->framework == Framework::pytorch) {
    fix = advice_on_loading(analysis.run->setup, restarts_workers(analysis)).value_or(fix);
  } else if (analysis.steady.phases.size() == 1 && analysis.steady.phases[0].name == kSaving) {
    doing = "saves";
    fix = kSaveInTheBackground.in(analysis.run->framework);
  } else if (blame.hint == Hint::none && blame.library && !analysis.steady.has_no_loop()) {
    fix =
        "That code is a library's: call it less often, on another thread or in a loader's workers, "
        "or give each step more work";
  } else if (blame.hint == Hint::none && analysis.steady.has_no_loop()) {
    fix = "Make that code faster, or run it while the GPU works";
  } else if (blame.hint == Hint::none && analysis.run->framework == Framework::pytorch &&
             prepares_uploads(analysis)) {
    fix +=
        ". If it builds the tensor that is uploaded next, make that on the GPU with device=, "
        "upload "
        "the raw data and convert it there, or turn a list into one NumPy array first";
  }
  finding.evidence =
      fmt::format("The GPU is idle for {} while the host {}",
                  analysis.time_text(analysis.attribution.total_ns[Cause::host_stall]), doing);
  if (!pauses_ns.empty()) {
    finding.evidence +=
        fmt::format(": {}, the longest {}", analysis.count_text(pauses_ns.size(), "pause"),
                    format_duration(trace::seconds(longest_ns)));
  }
  if (brief > pauses_ns.size()) {
    finding.evidence += fmt::format(", besides {}", analysis.count_text(brief, "far shorter one"));
  }
  finding.evidence = per_step(analysis, finding.evidence);
  finding.fix = fix;
  Change no_wait{.stalls_may_overlap = true, .without_round_trips = true};
  no_wait.removed[Cause::sync_stall] = true;
  if (const double speedup = evidence.speedup(no_wait);
      speedup >= 1.1 && 2 * (1 - 1 / speedup) > finding.share) {
    finding.partial = {
        "If that code does not need the GPU's result, drop the wait before it, such as .item(), so "
        "that the two overlap",
        std::min(speedup, finding.speedup.value_or(speedup))};
  }
  if (evidence.rare_stalls != nullptr) {
    const auto [rare_doing, rare_fix] =
        doing_and_fix(evidence.rare_stalls->blame.hint, analysis.run->framework);
    add_rare_stalls(evidence, Cause::host_stall, rare_doing, rare_fix, finding);
  }
  if (may_wait_for_clients(evidence)) {
    finding.speedup.reset();
    finding.partial.reset();
    finding.fix =
        "If the queue holds clients' requests, there is nothing to fix. If it holds your "
        "own data, speed up what fills it";
    finding.caveat =
        "The capture does not show what fills the queue, so there is no gain to give; "
        "record the program with its queue kept full";
  }
  finding.evidence += busy_cpus_text(evidence.summary);
  return {std::move(finding)};
}

}  // namespace

constinit const Rule kRule{
    .name = "host-stall",
    .title = "The GPU waits for host code",
    .is_stall = true,
    .is_local = true,
    .mark_stalls = mark_stalls,
    .mark_work = mark_work,
    .locate = locate,
    .explain = explain,
    .find = host_stall_from_outside,
};

}  // namespace gpuscope::analysis::rules::host_stall
