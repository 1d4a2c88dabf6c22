#include "render/json/page_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <cmath>

#include "analysis/diagnosis_json.hpp"
#include "analysis/rules/rule.hpp"
#include "base/os/files.hpp"
#include "base/output/checksum.hpp"
#include "base/text.hpp"
#include "render/document.hpp"

namespace gpuscope::render {
namespace {

namespace explored = analysis::exploration;

// Of `views` and `source`. Another page's are not taken over.
constexpr std::string_view kPageSchema = "gpuscope-page/1";

constexpr std::size_t kMostKernelFacts = 200;

int cause_row(std::optional<analysis::Cause> cause) {
  return cause ? static_cast<int>(*cause) : -1;
}

Json rows_json(const auto& rows, const auto& row_json) {
  Json all = Json::array();
  for (const auto& row : rows) {
    all.push_back(row_json(row));
  }
  return all;
}

Json span_json(const trace::Span& span) { return {{"start", span.start_ns}, {"end", span.end_ns}}; }

Json named_span_json(const explored::NamedTime& one) {
  return {{"start", one.start_ns}, {"end", one.end_ns}, {"name", one.name}};
}

Json track_json(const explored::Track& track) {
  constexpr std::array kKinds{"stacks", "ranges", "operators", "calls", "stream", "gaps"};
  std::vector<std::int64_t> numbers;
  for (trace::Ns last_ns = 0; const explored::Event& event : track.events) {
    numbers.insert(numbers.end(), {event.start_ns - last_ns, event.length_ns(), event.name,
                                   event.origin, cause_row(event.cause), event.launch});
    last_ns = event.start_ns;
  }
  return {{"kind", kKinds.at(static_cast<std::size_t>(track.kind))},
          {"name", track.name},
          {"events", numbers}};
}

Json explored_device_json(const explored::Device& device) {
  Json json{{"name", device.name}, {"detailed", rows_json(device.detailed, span_json)}};
  json["bins"] = rows_json(device.bins, [](const explored::Bin& bin) {
    return Json::array({bin.start_ns, bin.end_ns, std::lround(100 * bin.busy_share),
                        cause_row(bin.work_cause), cause_row(bin.idle_cause)});
  });
  json["tracks"] = rows_json(device.tracks, track_json);
  return json;
}

Json explored_timeline_json(const explored::Timeline& timeline) {
  Json json{{"end_ns", timeline.end_ns},
            {"subject", timeline.subject},
            {"phases", rows_json(timeline.phases, named_span_json)},
            {"steps", rows_json(timeline.steps, span_json)},
            {"windows", rows_json(timeline.windows, named_span_json)},
            {"notes", timeline.notes}};
  json["devices"] = rows_json(timeline.devices, explored_device_json);
  return json;
}

// Four digits are more than any view shows.
double brief_number(double value) {
  return parse_scientific(fmt::format("{:.4g}", value)).value_or(0);
}

Json time_sample_json(const explored::Sample& sample) {
  return {{"origin", sample.origin},
          {"kernel", sample.kernel},
          {"cause", cause_row(sample.cause)},
          {"ns", std::round(sample.ns)},
          {"launches", sample.launches},
          {"flops", brief_number(sample.flops)},
          {"bytes", brief_number(sample.bytes)},
          {"limit_ns", std::round(sample.limit_ns)}};
}

Json kernel_facts_json(const analysis::Kernel& kernel) {
  std::vector<std::string> facts;
  if (kernel.occupancy) {
    facts.push_back(format_percent(*kernel.occupancy) + " occupancy");
  }
  if (kernel.tensor_cores) {
    facts.emplace_back(*kernel.tensor_cores ? "tensor cores" : "no tensor cores");
  }
  if (kernel.bound) {
    facts.push_back("bound by " + *kernel.bound);
  }
  return Json::array(
      {shortened(kernel.name, explored::kLongestTextBytes),
       facts.empty()
           ? ""
           : fmt::format("{}: {}.", kernel.measured ? "Measured" : "By its name and launch config",
                         fmt::join(facts, ", "))});
}

Json remedies_json(const analysis::Diagnosis& diagnosis) {
  Json remedies{
      {"timeline", "Record one with `gpuscope profile`."},
      {"stacks", "Lines take `gpuscope profile`, or torch.profiler with with_stack=True."},
      {"shapes",
       "Operators' shapes take `gpuscope profile`, or torch.profiler with record_shapes=True."},
      {"memory",
       "Allocations take `gpuscope profile`, or torch.profiler with profile_memory=True."}};
  if (diagnosis.recording) {
    remedies["timeline"] = "The recording has no work of the GPU's.";
    remedies["stacks"] =
        "No line of your code was seen. C++ shows its lines only if built with -g.";
    remedies["shapes"] =
        "It takes the shapes of PyTorch's operators or of cuBLASLt's matmuls, which `gpuscope "
        "profile` records in a loop, unless it has --no-shapes.";
    remedies["memory"] =
        "Lines and kinds take the allocations of PyTorch or of CUDA itself, which this recording "
        "lacks.";
  }
  return remedies;
}

// It tells one diagnosis from another of the same folder.
Json identity_of(const analysis::Diagnosis& diagnosis) {
  return {{"sources", diagnosis.sources},
          {"steady", diagnosis.steady ? Json(*diagnosis.steady) : Json()}};
}

}  // namespace

std::string views_json(const explored::Exploration& exploration) {
  Json views{{"names", exploration.names},
             {"steady_ns", exploration.steady_ns},
             {"has_lines", exploration.has_lines},
             {"card_reference", exploration.card_reference},
             {"notes", exploration.notes}};
  JsonWriter{&views}("memory_bytes_per_s", exploration.memory_bytes_per_s);
  views["causes"] = rows_json(analysis::kCauses, [](analysis::Cause cause) {
    return Json::array({analysis::rule_of(cause).name, analysis::rule_of(cause).title});
  });
  views["frames"] = rows_json(exploration.frames, [](const explored::Frame& one) {
    return Json::array({one.caller, one.file, one.function, one.line, one.owner});
  });
  views["operators"] = rows_json(exploration.operators, [](const explored::Operator& one) {
    return Json::array(
        {one.name, one.shapes, one.dtype, one.is_backward ? 1 : 0, brief_number(one.flops_per_s)});
  });
  views["origins"] = rows_json(exploration.origins, [](const explored::Origin& one) {
    return Json::array({one.stack, one.line, one.op, one.module});
  });
  views["samples"] = rows_json(exploration.samples, time_sample_json);
  views["shaped_samples"] = rows_json(exploration.shaped_samples, time_sample_json);
  views["memory"]["at_ns"] = exploration.memory.at_ns;
  views["memory"]["layers"] =
      rows_json(exploration.memory.layers, [](const explored::MemoryLayer& one) {
        return Json{{"kind", one.kind}, {"line", one.line}, {"bytes", one.bytes}};
      });
  // Last, as the object copies its members whenever it grows.
  views["timeline"] = explored_timeline_json(exploration.timeline);
  return dump(views);
}

std::string embedded_json(const analysis::Diagnosis& diagnosis, const PageData& data) {
  const analysis::Memory memory = diagnosis.memory.value_or(analysis::Memory{});
  const bool is_in_bursts = diagnosis.recording && diagnosis.recording->bursts > 1;
  Json rest{{"schema", kPageSchema},
            {"of", identity_of(diagnosis)},
            {"source", data.source},
            {"findings", diagnosis.findings},
            {"kernel_facts",
             rows_json(diagnosis.kernels_of_the_loop(kMostKernelFacts), kernel_facts_json)},
            {"at_peak", memory.at_peak},
            {"is_recording", diagnosis.recording.has_value()},
            {"remedies", remedies_json(diagnosis)}};
  JsonWriter{&rest}("reserved", memory.series);
  JsonWriter{&rest}("utilization", is_in_bursts ? diagnosis.series : std::nullopt);
  std::string escaped;
  // Only a string can hold that sign, and with it a name could end the element.
  for (const char letter : fmt::format(R"({{"views":{},{})", data.views, dump(rest).substr(1))) {
    letter == '<' ? escaped += "\\u003c" : escaped += letter;
  }
  return escaped;
}

std::optional<PageData> data_of_page(const std::filesystem::path& page,
                                     const analysis::Diagnosis& diagnosis) try {
  if (output::check_page(page) == output::PageState::unmarked) {
    return std::nullopt;
  }
  const std::string text = os::read_file(page).value_or("");
  const std::size_t tag = text.find(kRunDataTag);
  if (tag == std::string::npos) {
    return std::nullopt;
  }
  const std::size_t from = tag + kRunDataTag.size();
  // The parser and the writer recurse.
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    constexpr int kDeepest = 16;
    return depth <= kDeepest;
  };
  const Json data = Json::parse(text.substr(from, text.find('<', from) - from), is_shallow);
  if (data.at("schema") != kPageSchema || dump(data.at("of")) != dump(identity_of(diagnosis))) {
    return std::nullopt;
  }
  return PageData{dump(data.at("views")), data.at("source").get<analysis::SourceCode>()};
} catch (const Json::exception&) {
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace gpuscope::render
