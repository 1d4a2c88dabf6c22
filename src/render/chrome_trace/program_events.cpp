#include "render/chrome_trace/program_events.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "analysis/lines/host_activity.hpp"
#include "analysis/lines/shown_frames.hpp"

namespace gpuscope::render {
namespace {

constexpr std::int64_t kProgramProcess = 4;

Track stack_track(std::uint32_t thread) { return {kProgramProcess, 2 * std::int64_t{thread} + 1}; }
Track operator_track(std::uint32_t thread) {
  return {kProgramProcess, 2 * std::int64_t{thread} + 2};
}

// Turns one thread's stacks into slices that nest, each for as long as its frame stays.
class FrameWriter {
 public:
  FrameWriter(Track track, EventWriter& events) : track_(track), events_(&events) {}

  void add(const trace::Span& span, const std::vector<std::string>& frames) {
    std::size_t kept = 0;
    while (span.start_ns == end_ns_ && kept < std::min(open_.size(), frames.size()) &&
           *open_[kept].name == frames[kept]) {
      ++kept;
    }
    close_beyond(kept);
    for (; kept < frames.size(); ++kept) {
      open_.push_back({&frames[kept], span.start_ns});
    }
    end_ns_ = span.end_ns;
  }

  void close_beyond(std::size_t depth) {
    for (std::size_t at = depth; at < open_.size(); ++at) {
      closed_.push_back({open_[at], end_ns_, at});
    }
    open_.resize(depth);
    // The outer first, as slices of one length nest in the order of the file.
    if (depth == 0) {
      std::ranges::stable_sort(
          closed_, {}, [](const Closed& one) { return std::pair(one.frame.start_ns, one.depth); });
      for (const Closed& one : closed_) {
        events_->slice(track_, {one.frame.start_ns, one.end_ns}, "gpuscope", *one.frame.name);
      }
      closed_.clear();
    }
  }

 private:
  struct Open {
    const std::string* name = nullptr;
    trace::Ns start_ns = 0;
  };
  struct Closed {
    Open frame;
    trace::Ns end_ns = 0;
    std::size_t depth = 0;
  };

  Track track_;
  EventWriter* events_;
  std::vector<Open> open_;
  std::vector<Closed> closed_;
  trace::Ns end_ns_ = 0;
};

void add_stacks(const std::vector<analysis::StackSpan>& spans, EventWriter& events) {
  std::map<std::pair<const trace::Timeline*, trace::FrameId>, std::vector<std::string>> names;
  std::map<std::uint32_t, FrameWriter> threads;
  for (const analysis::StackSpan& span : spans) {
    const auto [entry, is_new] = names.try_emplace({span.timeline, span.stack});
    if (is_new) {
      for (const analysis::ShownFrame& shown : analysis::shown_frames(*span.timeline, span.stack)) {
        entry->second.push_back(
            quoted(span.timeline->names[span.timeline->frames[shown.frame].name]));
      }
    }
    threads.try_emplace(span.thread, stack_track(span.thread), events)
        .first->second.add(span, entry->second);
  }
  for (auto& [thread, writer] : threads) {
    writer.close_beyond(0);
  }
}

std::string arguments_of(const analysis::Operation& operation, bool has_shapes) {
  std::vector<std::string> shapes;
  for (const analysis::Tensor& tensor : operation.inputs.tensors()) {
    shapes.push_back(analysis::sizes_text(tensor.sizes));
  }
  const std::optional<analysis::Where>& where = operation.site.where;
  return fmt::format(R"("line":{},"module":{},"shapes":{},"backward":{})",
                     quoted(where ? fmt::format("{}:{}", where->file, where->line) : ""),
                     quoted(operation.site.module),
                     quoted(has_shapes ? fmt::to_string(fmt::join(shapes, ", ")) : ""),
                     operation.is_backward);
}

void add_operators(const analysis::Run& run, const std::vector<analysis::OperatorSpan>& spans,
                   EventWriter& events) {
  std::map<std::pair<std::uint32_t, bool>, std::pair<std::string, std::string>> texts;
  for (const analysis::OperatorSpan& span : spans) {
    const analysis::Label& label = run.operators.label(span.activity);
    const auto [entry, is_new] = texts.try_emplace({label.operation, label.has_shapes});
    if (is_new) {
      const analysis::Operation& operation = run.operators.of(span.activity);
      entry->second = {quoted(operation.name), arguments_of(operation, label.has_shapes)};
    }
    events.slice(operator_track(span.thread), span, "gpuscope", entry->second.first,
                 entry->second.second);
    const auto flow = [&](char phase, Track track, trace::Ns time_ns) {
      events.add(
          phase, track,
          fmt::format(R"("cat":"gpuscope","name":"launch","id":"{:#x}","ts":{},"bp":"e")",
                      (events.group() % 2048 << 52) ^ span.activity, events.timestamp(time_ns)));
    };
    if (const analysis::Index call = run.graph.nodes[span.activity].call; call != analysis::kNone) {
      flow('s', operator_track(span.thread), span.start_ns);
      flow('f', {1, span.thread + 1}, run.graph.calls[call].start_ns);
    }
  }
}

}  // namespace

void add_program(const analysis::Run& run, const std::string& prefix, EventWriter& events) {
  const trace::Timeline& timeline = *run.timeline;
  const analysis::HostActivity host = analysis::host_activity(run, {0, timeline.end_ns});
  events.name({kProgramProcess, 0}, "process", prefix + "Program");
  for (std::uint32_t thread = 0; const trace::Thread& known : timeline.threads) {
    events.name(stack_track(thread), "thread", "Stack of " + known.name);
    events.name(operator_track(thread++), "thread", "Operators of " + known.name);
  }
  add_stacks(host.stacks, events);
  add_operators(run, host.operators, events);
}

}  // namespace gpuscope::render
