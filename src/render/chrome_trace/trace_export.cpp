#include "render/chrome_trace/trace_export.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/memory/ending.hpp"
#include "analysis/rules/rule.hpp"
#include "base/errors.hpp"
#include "base/json.hpp"
#include "base/output/files.hpp"
#include "render/chrome_trace/event_writer.hpp"
#include "render/chrome_trace/program_events.hpp"
#include "render/chrome_trace/timeline_events.hpp"

namespace gpuscope::render {
namespace {

using trace::Ns;
using trace::Span;
using trace::Timeline;

std::string device_properties(const trace::Trace& trace) {
  Json devices = Json::array();
  for (const Timeline& timeline : trace.timelines) {
    for (const auto& [id, device] : timeline.devices) {
      devices.push_back({{"id", id},
                         {"name", device.name},
                         {"numSms", device.multiprocessors},
                         {"computeMajor", device.capability / 10},
                         {"computeMinor", device.capability % 10},
                         {"totalGlobalMem", device.memory_bytes}});
    }
  }
  return dump(devices);
}

Json exception_arguments(const trace::Trace& trace, const analysis::Uncaught& error) {
  const std::optional<analysis::Where>& where = error.where;
  Json arguments{
      {"type", error.type},
      {"frame", where ? fmt::format("{}({}): {}", where->file, where->line, where->function) : ""}};
  for (const Timeline& timeline : trace.timelines) {
    if (const auto memory_error = analysis::memory_error_of(timeline)) {
      arguments["requested_bytes"] = memory_error->requested_bytes;
      arguments["allowed_bytes"] = memory_error->allowed_bytes;
    }
  }
  return arguments;
}

// What a gate must know, and no slice shows. The first event tells a reader that all of it is
// here.
void add_run(const trace::Trace& trace, const analysis::Diagnosis& diagnosis, EventWriter& events) {
  const auto describe = [&](std::string_view what, const Json& arguments) {
    events.add('M', {1, 0},
               fmt::format(R"("cat":"{}","name":"{}","args":{})", trace::kExportedRun, what,
                           dump(arguments)));
  };
  describe("run", Json::object());
  if (const std::optional<analysis::Program>& program = diagnosis.program) {
    describe("program", {{"has_ended", program->status || program->signal},
                         {"status", program->status.value_or(0)},
                         {"signal", program->signal.value_or(0)}});
    if (const std::optional<analysis::Uncaught>& error = program->error) {
      describe("exception", exception_arguments(trace, *error));
    }
  }
  if (diagnosis.other_processes && diagnosis.other_processes->may_have_worked()) {
    describe("shared_card", Json::object());
  }
  for (const std::string& reason : diagnosis.missing.value_or(std::vector<std::string>{})) {
    describe("missing", {{"reason", reason}});
  }
  for (const Timeline& timeline : trace.timelines) {
    std::vector<int> ranks = timeline.exported ? timeline.exported->ranks : std::vector<int>{};
    if (timeline.rank) {
      ranks.push_back(*timeline.rank);
    }
    for (const int rank : ranks) {
      describe("rank", {{"rank", rank}, {"world_size", timeline.job_ranks.value_or(0)}});
    }
    for (const trace::Loss& loss : timeline.losses) {
      describe("loss",
               {{"reason", trace::kLossReasonNames.at(static_cast<std::size_t>(loss.reason))},
                {"records", loss.records ? Json(*loss.records) : Json()}});
    }
  }
}

void add_diagnosis(const analysis::Outcome& outcome, EventWriter& events) {
  events.name({2, 0}, "process", "gpuscope");
  events.name({2, 1}, "thread", "Steady steps");
  events.name({2, 2}, "thread", "Why the GPU was idle");
  for (const Span& step : outcome.steps) {
    events.slice({2, 1}, step, "gpuscope", R"("step")");
  }
  const std::optional<analysis::OtherProcesses>& others = outcome.diagnosis.other_processes;
  const analysis::Cause of_late_starts = others && others->were_busy == true
                                             ? analysis::Cause::shared_gpu
                                             : analysis::Cause::unexplained;
  std::optional<analysis::Slice> open;
  const auto close = [&] {
    if (open && open->cause != analysis::Cause::handover) {
      const analysis::Cause cause =
          open->cause == analysis::Cause::unexplained ? of_late_starts : open->cause;
      events.slice({2, 2}, *open, "gpuscope", fmt::format("\"{}\"", rule_of(cause).name));
    }
  };
  for (const analysis::Slice& part : outcome.slices) {
    if (open && part.activity == analysis::kNone && open->cause == part.cause) {
      open->end_ns = part.end_ns;
    } else {
      close();
      open = part.activity == analysis::kNone ? std::optional(part) : std::nullopt;
    }
  }
  close();
}

void add_log(const trace::GpuLog& log, std::int64_t process, EventWriter& events) {
  events.name({process, 0}, "process", fmt::format("nvidia-smi: GPU {}", log.device));
  for (double index = 0; const trace::Sample& sample : log.samples) {
    if (const double at_s = sample.at_s.value_or(index++); sample.utilization) {
      events.add('C', {process, 0},
                 fmt::format(R"("name":"utilization","ts":{:.0f},"args":{{"percent":{:.4g}}})",
                             1e6 * std::max(0.0, at_s), 100 * *sample.utilization));
    }
  }
}

void write_trace(const trace::Trace& trace, const analysis::Outcome& outcome,
                 const os::Descriptor& out) {
  EventWriter events(out,
                     R"("displayTimeUnit":"ms","deviceProperties":)" + device_properties(trace));
  add_run(trace, outcome.diagnosis, events);
  std::int64_t operators_before = 0;
  for (std::size_t at = 0; at < trace.timelines.size(); ++at) {
    const Timeline& timeline = trace.timelines[at];
    // Ranks share a clock only if they began about together.
    const Ns later_ns =
        timeline.origin_ns -
        std::ranges::min_element(trace.timelines, {}, &Timeline::origin_ns)->origin_ns;
    events.start_group(static_cast<std::int64_t>(at),
                       later_ns < 60'000 * trace::kMillisecond ? later_ns : 0);
    const std::string prefix =
        trace.timelines.size() > 1
            ? fmt::format("Rank {}: ", timeline.rank.value_or(static_cast<int>(at)))
            : "";
    add_timeline(timeline, prefix, operators_before, events);
    if (timeline.recorded) {
      add_program(analysis::Run(timeline), prefix, events);
    }
    operators_before += std::ssize(timeline.operators);
    if (at == outcome.timeline) {
      add_diagnosis(outcome, events);
    }
  }
  events.start_group(std::ssize(trace.timelines), 0);
  // Cards of several machines may have one number.
  for (std::int64_t process = 0; const trace::GpuLog& log : trace.logs) {
    add_log(log, ++process, events);
  }
  std::move(events).finish();
}

}  // namespace

void export_trace(const trace::Trace& trace, const analysis::Outcome& outcome,
                  const std::filesystem::path& file) {
  try {
    output::write(file, output::Format::trace_export,
                  [&](const os::Descriptor& out) { write_trace(trace, outcome, out); });
  } catch (const std::system_error& error) {
    throw UsageError(fmt::format("cannot write {:?} ({}); give --export-trace another place",
                                 file.string(), error.code().message()));
  }
}

}  // namespace gpuscope::render
