#include "analysis/lines/blame.hpp"

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "analysis/lines/lock_holder.hpp"
#include "analysis/lines/sites.hpp"
#include "analysis/lines/user_code.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

using trace::Range;
using trace::RangeKind;

constexpr int kSamples = 200;
// In a recording most samples find no stack.
constexpr int kSamplesInARecording = 4000;
constexpr std::size_t kLongestName = 90;

// The winner, if it has at least this many votes.
template <class Key>
std::optional<Key> winner_of(const std::map<Key, double>& votes, double least) {
  const auto most =
      std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
  return most == votes.end() || most->second < least || least == 0 ? std::nullopt
                                                                   : std::optional(most->first);
}

// "sleep()" for a built-in, and "f() in torch/a/b.py" for a function that has a file.
std::string call_text(const trace::Timeline& timeline, const Range& range) {
  const trace::Frame& frame = timeline.frames[range.frame()];
  const std::string& file = timeline.names[frame.file];
  const std::string& function = timeline.names[frame.function];
  if (frame.kind == trace::FrameKind::source) {
    const std::size_t packages = file.rfind("-packages/");
    return fmt::format("{}() in {}", function,
                       file.substr(packages == std::string::npos ? 0 : packages + 10));
  }
  const bool is_in_library = frame.kind == trace::FrameKind::native && file.starts_with("lib");
  return is_in_library || frame.kind == trace::FrameKind::built_in ? function + "()"
                                                                   : timeline.names[range.name];
}

// The most telling of a stack's ranges.
std::optional<std::string> place_in(const DeviceAnalysis& analysis,
                                    const std::vector<const Range*>& stack) {
  const trace::Names& names = analysis.timeline().names;
  const auto text_of = [&](const Range* range) {
    return shortened(call_text(analysis.timeline(), *range), kLongestName);
  };
  const auto named = std::ranges::find_if(stack, [&](const Range* range) {
    return analysis.run->stacks.hint_of(*range) != Hint::none;
  });
  if (named != stack.end()) {
    return "in " + text_of(*named);
  }
  // The outermost of PyTorch's own operators is the one that the program called.
  const auto called = std::ranges::find_if(
      stack, [&](const Range* range) { return names[range->name].starts_with("aten::"); });
  if (called != stack.end()) {
    return "in " + text_of(*called);
  }
  for (const RangeKind kind : {RangeKind::operation, RangeKind::system}) {
    if (const auto outer = std::ranges::find(stack, kind, &Range::kind); outer != stack.end()) {
      return "in " + text_of(*outer);
    }
  }
  const auto inner =
      std::ranges::find(stack.rbegin(), stack.rend(), RangeKind::annotation, &Range::kind);
  if (inner != stack.rend()) {
    // A loop may number its ranges.
    const std::string name = text_of(*inner);
    return fmt::format(
        "in the range {:?}",
        name.substr(0, std::max<std::size_t>(1, name.find_last_not_of("0123456789 #_") + 1)));
  }
  const bool is_built_in = !stack.empty() && stack.back()->kind == RangeKind::frame &&
                           !where_of(analysis.timeline(), stack.back()->frame()) &&
                           !analysis.timeline().recorded;
  return is_built_in ? std::optional("in " + text_of(stack.back())) : std::nullopt;
}

std::string call_name(const DeviceAnalysis& analysis, const HostCall& call) {
  const trace::Timeline& timeline = analysis.timeline();
  if (call.launched != kNone && timeline.activities[call.launched].computes()) {
    return "the launch of " +
           short_name(timeline.names[timeline.activities[call.launched].name], 50);
  }
  if (call.awaits_requests) {
    return "a wait for a request";
  }
  return call.name == 0 ? "a wait for the GPU" : shortened(timeline.names[call.name], 50);
}

std::string surroundings(const DeviceAnalysis& analysis, const Slice& slice) {
  const HostCall& call = analysis.run->graph.calls[slice.call];
  if (!slice.in_stall) {
    return "at " + call_name(analysis, call);
  }
  if (call.before == kNone) {
    return "before " + call_name(analysis, call);
  }
  return fmt::format("between {} and {}",
                     call_name(analysis, analysis.run->graph.calls[call.before]),
                     call_name(analysis, call));
}

class LineTally {
 public:
  explicit LineTally(const DeviceAnalysis& analysis) : analysis_(&analysis) {}

  void add(std::uint32_t thread, Ns time_ns, const std::optional<std::string>& fallback_place) {
    const Stacks& stacks = analysis_->run->stacks;
    const auto [stack, weight] = stacks.weighted_user_stack_at(thread, time_ns);
    const std::optional<Where> where = stacks.where_in(stack);
    if (where) {
      wheres_[*where] += weight;
      if (const trace::FrameId frame = stacks.innermost_frame(stack)) {
        stacks_of_lines_[*where][frame] += weight;
      }
    }
    const std::optional<std::string> place = place_in(*analysis_, stack);
    if (place || fallback_place) {
      (weight > 0 ? places_ : places_unseen_)[place ? *place : *fallback_place] +=
          std::max(1.0, weight);
      if (where) {
        places_of_lines_[*where].insert(place ? *place : *fallback_place);
      }
    }
    hints_[stacks.hint_of(stack)] += weight;
    total_ += weight;
    ++samples_;
  }

  Blame result() const {
    const std::optional<Where> where = winner_of(wheres_, total_ / 10);
    std::optional<std::string> place =
        total_ > 0 ? winner_of(places_, total_ / 4) : winner_of(places_unseen_, samples_ / 4);
    // The two are shown as one, so the place must have been seen on that line.
    if (where && place &&
        !(places_of_lines_.contains(*where) && places_of_lines_.at(*where).contains(*place))) {
      place.reset();
    }
    return {where, place, winner_of(hints_, std::floor(total_ / 3)).value_or(Hint::none),
            library_of(where)};
  }

 private:
  std::optional<Where> library_of(const std::optional<Where>& where) const {
    const trace::Timeline& timeline = analysis_->timeline();
    if (!where || !stacks_of_lines_.contains(*where) || timeline.profiler == trace::Profiler::xla) {
      return std::nullopt;
    }
    std::map<Where, double> lines;
    for (const auto& [stack, weight] : stacks_of_lines_.at(*where)) {
      if (const std::optional<Where> line =
              site_of(timeline, stack, timeline.recorded.has_value()).library) {
        lines[*line] += weight;
      }
    }
    return winner_of(lines, wheres_.at(*where) / 4);
  }

  const DeviceAnalysis* analysis_;
  std::map<Where, double> wheres_;
  std::map<std::string, double> places_;
  std::map<std::string, double> places_unseen_;  // Where a recording has no stack.
  std::map<Where, std::set<std::string>> places_of_lines_;
  std::map<Where, std::map<trace::FrameId, double>> stacks_of_lines_;
  std::map<Hint, double> hints_;
  double total_ = 0;
  double samples_ = 0;
};

}  // namespace

Ns moment_of(const HostCall& call, const Slice& slice, Ns time_ns) {
  if (!slice.in_stall) {
    return call.start_ns + call.length_ns() / 2;
  }
  return time_ns < call.start_ns ? time_ns : call.pause_start_ns + call.pause_ns() / 2;
}

std::optional<Blame> blame_another_thread(const DeviceAnalysis& analysis,
                                          std::span<const Slice* const> slices) {
  std::vector<const HostCall*> stalled;
  for (const Slice* slice : slices) {
    if (const HostCall* const call = &analysis.run->graph.calls[slice->call];
        slice->in_stall && (stalled.empty() || stalled.back() != call)) {
      stalled.push_back(call);
    }
  }
  const Stacks& stacks = analysis.run->stacks;
  std::erase_if(stalled, [&](const HostCall* call) {
    const Ns middle_ns = call->pause_start_ns + call->pause_ns() / 2;
    return stacks.hint_of(stacks.user_stack_at(call->thread, middle_ns)) != Hint::none;
  });
  const std::vector<const Range*> stack = find_lock_holder(analysis, stalled);
  if (stack.empty()) {
    return std::nullopt;
  }
  const std::optional<Where> where = stacks.where_in(stack);
  const trace::Timeline& timeline = analysis.timeline();
  const std::string& file = timeline.names[timeline.frames[stack.back()->frame()].file];
  return Blame{
      where,
      where
          ? "on another thread"
          : "on another thread, in " + shortened(call_text(timeline, *stack.back()), kLongestName),
      file.ends_with("/_utils/pin_memory.py") ? Hint::locked_out_by_pinning : Hint::locked_out};
}

std::vector<const Slice*> slices_of(const DeviceAnalysis& analysis, Cause cause) {
  std::vector<const Slice*> slices;
  for (const Slice& slice : analysis.attribution.slices) {
    if (slice.cause == cause && slice.call != kNone) {
      slices.push_back(&slice);
    }
  }
  return slices;
}

void sample_moments(const DeviceAnalysis& analysis, std::span<const Slice* const> slices,
                    const std::function<void(const Slice&, std::uint32_t, Ns)>& visit) {
  const Graph& graph = analysis.run->graph;
  Ns total_ns = 0;
  for (const Slice* slice : slices) {
    total_ns += slice->length_ns();
  }
  const int samples = analysis.timeline().recorded ? kSamplesInARecording : kSamples;
  Ns passed_ns = 0;
  auto slice = slices.begin();
  for (int sample = 0; sample < samples && total_ns > 0; ++sample) {
    const auto target_ns = std::min(
        total_ns - 1, static_cast<Ns>(static_cast<double>(total_ns) * (sample + 0.5) / samples));
    for (; passed_ns + (*slice)->length_ns() <= target_ns; ++slice) {
      passed_ns += (*slice)->length_ns();
    }
    const HostCall& call = graph.calls[(*slice)->call];
    visit(**slice, call.thread,
          moment_of(call, **slice, (*slice)->start_ns + target_ns - passed_ns));
  }
}

Blame blame(const DeviceAnalysis& analysis, std::span<const Slice* const> slices) {
  LineTally tally(analysis);
  sample_moments(analysis, slices, [&](const Slice& slice, std::uint32_t thread, Ns time_ns) {
    tally.add(thread, time_ns, surroundings(analysis, slice));
  });
  return tally.result();
}

Blame blame(const DeviceAnalysis& analysis, std::uint32_t thread, std::span<const Span> spans) {
  LineTally tally(analysis);
  const Ns stride_ns = std::max<Ns>(1, length_of_all(spans) / kSamples);
  for (const Span& span : spans) {
    for (Ns time_ns = span.start_ns + stride_ns / 2; time_ns < span.end_ns; time_ns += stride_ns) {
      tally.add(thread, time_ns, std::nullopt);
    }
  }
  return tally.result();
}

}  // namespace gpuscope::analysis
