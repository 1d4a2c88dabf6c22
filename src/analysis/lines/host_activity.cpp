#include "analysis/lines/host_activity.hpp"

#include <algorithm>
#include <map>

#include "analysis/trace/intervals.hpp"

namespace gpuscope::analysis {
namespace {

class HostWalk {
 public:
  HostWalk(const Run& run, Span span) : run_(&run), span_(span) {}

  HostActivity run() && {
    const std::vector<HostCall>& calls = run_->graph.calls;
    // The calls that end last may have begun long before.
    auto call = std::ranges::lower_bound(calls, span_.start_ns, {}, &HostCall::start_ns);
    for (call -= call == calls.begin() ? 0 : 1;
         call != calls.end() && call->pause_start_ns < span_.end_ns; ++call) {
      if (!call->on_helper) {
        add(*call);
      }
    }
    for (const auto& [thread, state] : threads_) {
      sample(thread, {state.until_ns, span_.end_ns});
    }
    return std::move(activity_);
  }

 private:
  struct ThreadState {
    Ns until_ns = 0;
    std::size_t last_stack = SIZE_MAX;
    std::size_t last_operator = SIZE_MAX;
  };

  void add(const HostCall& call) {
    ThreadState& state =
        threads_.try_emplace(call.thread, ThreadState{span_.start_ns}).first->second;
    const Ns dispatch_ns =
        std::clamp(std::max(state.until_ns, call.pause_start_ns + call.stalled_ns),
                   call.start_ns - kShortestStallNs, call.start_ns);
    const Span own{std::max(state.until_ns, dispatch_ns), std::max(state.until_ns, call.end_ns)};
    sample(call.thread, {state.until_ns, own.start_ns});
    state.until_ns = own.end_ns;
    const Operation* const operation =
        call.launched != kNone ? &run_->operators.of(call.launched) : nullptr;
    const bool launches_graph = run_->timeline->names[call.name].ends_with("GraphLaunch");
    const trace::FrameId seen = stack_at(call.thread, call.start_ns + call.length_ns() / 2);
    // A backward operator has the stack of the forward pass, and a graph's those of its capture.
    if (seen == 0 && operation != nullptr && !operation->is_backward && !launches_graph) {
      add_stack({own, call.thread, operation->site.timeline, operation->site.stack});
    } else {
      add_stack({own, call.thread, run_->timeline, seen});
    }
    if (operation != nullptr && !operation->name.empty() && !launches_graph) {
      add_operator({overlap_of(own, span_), call.thread, call.launched}, state);
    }
  }

  void add_operator(const OperatorSpan& one, ThreadState& state) {
    const Label& label = run_->operators.label(one.activity);
    std::vector<OperatorSpan>& all = activity_.operators;
    if (state.last_operator < all.size() && !label.starts_a_call &&
        run_->operators.label(all[state.last_operator].activity).operation == label.operation) {
      all[state.last_operator].end_ns = std::max(all[state.last_operator].end_ns, one.end_ns);
    } else if (one.length_ns() > 0) {
      state.last_operator = all.size();
      all.push_back(one);
    }
  }

  trace::FrameId stack_at(std::uint32_t thread, Ns time_ns) const {
    return run_->stacks.innermost_frame(run_->stacks.at(thread, time_ns));
  }

  void sample(std::uint32_t thread, Span pause) {
    constexpr Ns kPeriodNs = 100 * trace::kMicrosecond;
    constexpr Ns kMostLooks = 200;
    pause = overlap_of(pause, span_);
    const Ns looks = std::min(kMostLooks, (pause.length_ns() + kPeriodNs - 1) / kPeriodNs);
    for (Ns look = 0; look < looks; ++look) {
      const Ns each_ns = pause.length_ns() / looks;
      const Span part{pause.start_ns + look * each_ns,
                      look + 1 == looks ? pause.end_ns : pause.start_ns + (look + 1) * each_ns};
      add_stack({part, thread, run_->timeline, stack_at(thread, part.start_ns + each_ns / 2)});
    }
  }

  void add_stack(StackSpan one) {
    static_cast<Span&>(one) = overlap_of(one, span_);
    if (one.stack == 0 || one.length_ns() <= 0) {
      return;
    }
    std::vector<StackSpan>& all = activity_.stacks;
    std::size_t& last = threads_[one.thread].last_stack;
    if (last < all.size() && all[last].end_ns == one.start_ns && all[last].stack == one.stack &&
        all[last].timeline == one.timeline) {
      all[last].end_ns = one.end_ns;
    } else {
      last = all.size();
      all.push_back(one);
    }
  }

  const Run* run_;
  Span span_;
  std::map<std::uint32_t, ThreadState> threads_;
  HostActivity activity_;
};

}  // namespace

HostActivity host_activity(const Run& run, Span span) { return HostWalk(run, span).run(); }

}  // namespace gpuscope::analysis
