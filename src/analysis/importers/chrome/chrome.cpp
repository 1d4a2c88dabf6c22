// The JSON container that PyTorch, JAX and TensorFlow share. kineto.cpp and xla.cpp know what its
// events mean.

#include <fmt/format.h>

#include <array>
#include <future>

#include "analysis/importers/chrome/exported_run.hpp"
#include "analysis/importers/chrome/json_events.hpp"
#include "analysis/importers/chrome/json_pieces.hpp"
#include "analysis/importers/chrome/merged_ranks.hpp"
#include "analysis/importers/chrome/xla.hpp"
#include "analysis/importers/importers.hpp"
#include "base/on_exit.hpp"
#include "base/output/files.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

struct ChromeReader {
  void read_member(std::string_view key, std::string_view value) {
    if (key == "baseTimeNanoseconds") {
      base_time_ns = parse_integer(trimmed(value));
    }
    const bool is_devices = key == "deviceProperties" && value.starts_with('[');
    if (!is_devices && (key != "distributedInfo" || !value.starts_with('{'))) {
      return;
    }
    const auto add = [&](const Arguments& facts) {
      is_devices ? kineto.add_device(facts) : kineto.add_job(facts);
    };
    if (!JsonEvents::parse_objects(is_devices ? std::string(value) : fmt::format("[{}]", value),
                                   add)) {
      throw Error(fmt::format("its {} is not valid JSON; export it again", key));
    }
  }

  void read_events(const JsonEvents& parsed) {
    invalid_events += parsed.invalid();
    for (const Event& event : parsed.events()) {
      event.category.empty() && event.name != "[memory]" ? xla.add(event) : kineto.add(event);
    }
  }

  std::int64_t invalid_events = 0;
  std::optional<Ns> base_time_ns;
  MergedRanks kineto;
  XlaReader xla;
};

// While this thread unzips and cuts batches, each is parsed on a thread of its own, which then
// waits for its turn to add the events.
JsonEnding read_pieces(Input& input, ChromeReader& reader) {
  struct Slot {
    JsonBatch batch;
    JsonEvents parsed;
    std::shared_future<void> done;
  };
  std::array<Slot, 4> slots;
  std::size_t count = 0;
  std::shared_future<void> latest;
  const auto await = [](const std::shared_future<void>& done) {
    if (done.valid()) {
      done.get();
    }
  };
  const OnExit join([&] {
    for (const Slot& slot : slots) {
      if (slot.done.valid()) {
        slot.done.wait();
      }
    }
  });
  const auto read_member = [&](std::string_view key, std::string_view value) {
    await(latest);
    reader.read_member(key, value);
  };
  const auto read_events = [&](JsonBatch& batch) {
    Slot& slot = slots.at(count++ % slots.size());
    await(slot.done);
    std::swap(slot.batch, batch);
    latest = slot.done = std::async([&slot, &reader, await, earlier = latest]() mutable {
      // Taken out, or each task would keep all before it alive.
      const std::shared_future<void> before = std::move(earlier);
      slot.parsed.parse(slot.batch);
      await(before);
      reader.read_events(slot.parsed);
    });
  };
  const JsonEnding ending = cut_into_pieces(input, {read_member, read_events});
  await(latest);
  return ending;
}

bool is_chrome_trace(std::string_view head) {
  head = trimmed(head);
  const std::string_view second = trimmed(head.substr(1));
  // A log's first line may start with "[N/A]", "[2026-…" or "{'loss'".
  return (head.starts_with('{') &&
          (second.empty() || second.starts_with('"') || second.starts_with('}'))) ||
         (head.starts_with('[') && (second.empty() || second.starts_with('{') ||
                                    second.starts_with('[') || second.starts_with(']')));
}

std::string read_chrome_trace(Input& input, const LoadOptions& /*options*/, Trace& trace) {
  const bool is_export = input.head().starts_with(output::kTraceExportStart);
  ChromeReader reader;
  const JsonEnding ending = read_pieces(input, reader);
  const std::string file = input.file().string();
  TimelineBuilder& from_xla = reader.xla.finish(file, trace.warnings);
  std::vector<TimelineBuilder*> builders = reader.kineto.finish(file, trace.warnings);
  if (builders.size() == 1 && builders.front()->empty() && !from_xla.empty()) {
    builders = {&from_xla};
  }
  TimelineBuilder& builder = *builders.front();
  if (builders.size() == 1 && builder.empty()) {
    if (reader.invalid_events > 0) {
      throw Error("its events are not valid JSON; export it again");
    }
    if (ending.cut_short) {
      throw Error("it is cut short before its first event; export or copy it again");
    }
    if (ending.has_events && !builder.timeline().devices.empty()) {
      throw Error("it is a trace with no events; record it again, with at least one active step");
    }
    throw Foreign(ending.has_events ? "it is JSON, but has no events of a GPU or a framework"
                                    : "it is JSON, but has no traceEvents");
  }
  note_loss(builder.timeline(), LossReason::invalid_json, reader.invalid_events);
  if (reader.invalid_events > 0) {
    trace.warnings.push_back(fmt::format("{:?}: left out {} with invalid JSON", file,
                                         counted(reader.invalid_events, "event")));
  }
  for (TimelineBuilder* const rank : builders) {
    Timeline& timeline = rank->timeline();
    timeline.file = file;
    timeline.cut_short = ending.cut_short && rank == builders.back();
    timeline.clock_epoch_ns = reader.base_time_ns;
    if (timeline.exported || (is_export && rank == builders.front())) {
      finish_exported_run(timeline, trace);
    }
    std::move(*rank).finish(trace);
  }
  return trace.timelines.back().profiler == Profiler::xla ? "JAX or TensorFlow trace"
                                                          : "PyTorch trace";
}

}  // namespace

Importer chrome_trace_importer() {
  return {.recognises = is_chrome_trace, .read = read_chrome_trace, .gives_timeline = true};
}

}  // namespace gpuscope::trace
