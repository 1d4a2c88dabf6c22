#include "store/parse.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/crossover_sweeps.hpp"
#include "bench/result_json.hpp"
#include "os/clock.hpp"
#include "store/meta_json.hpp"
#include "support/text.hpp"

namespace gpuscope::store {
namespace {

std::string with_null_for_nan(std::string_view text) {
  std::string json;
  for (bool quoted = false; !text.empty();) {
    std::size_t length = quoted && text.front() == '\\' ? 2 : 1;
    std::string_view piece = text.substr(0, length);
    quoted = quoted != (piece == "\"");
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (!quoted && text.starts_with(word)) {
        piece = "null";
        length = word.size();
      }
    }
    json += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return json;
}

bench::Meta meta_from(const Json& json) {
  bench::Meta meta;
  const JsonReader read{&json};
  const auto time = os::parse_timestamp(json.at("timestamp").get<std::string>());
  if (!time) {
    throw Error("meta.timestamp is not a time");
  }
  meta.start_time = *time;
  meta_fields(read, meta);
  return meta;
}

void require_sound(const bench::BenchResult& result) {
  for (const bench::Case& one : result.cases) {
    if (one.ok() != one.value.has_value() || one.value.value_or(0) < 0) {
      throw Error(fmt::format("the figure of {} does not go with its status", one.id()));
    }
  }
  const telemetry::Timeline& timeline = result.timeline;
  for (const auto* series : {&timeline.power_w, &timeline.temperature_c, &timeline.sm_clock_mhz}) {
    if (series->size() != timeline.at_s.size()) {
      throw Error("the lists of its timeline differ in length");
    }
  }
}

void keep_text(bench::BenchResult& result, const Json& report, const std::string& path) {
  const Json::json_pointer pointer(path);
  if (report.contains(pointer) && report.at(pointer).is_string()) {
    result.keys.push_back({path, bench::Key::Value(report.at(pointer).get<std::string>())});
  }
}

}  // namespace

Json parse_report(const std::string& text) {
  constexpr int kDeepest = 32;
  return Json::parse(with_null_for_nan(text),
                     [](int depth, Json::parse_event_t event, Json& value) {
                       if (depth > kDeepest) {
                         throw Error("it is nested too deeply");
                       }
                       if (event == Json::parse_event_t::value && value.is_string()) {
                         value = printable(value.get_ref<const std::string&>());
                       }
                       return true;
                     });
}

void keep_series(bench::BenchResult& result, const Json& report, const std::string& path) {
  const Json::json_pointer pointer(path);
  if (report.contains(pointer) && report.at(pointer).is_array()) {
    std::vector<double> values;
    for (const Json& value : report.at(pointer)) {
      if (value.is_number()) {
        values.push_back(value.get<double>());
      }
    }
    result.keys.push_back({path, bench::Key::Value(values)});
  }
}

bench::BenchResult result_from(const Json& report) {
  bench::BenchResult result{.meta = meta_from(report.at("meta"))};
  const JsonReader read{&report};
  read("system", result.system);
  read("warnings", result.warnings);
  read("sections", result.sections);
  read("cases", result.cases);
  if (read.has("afterwards")) {
    read("afterwards", result.afterwards);
  }
  if (read.has("timeline")) {
    read("timeline", result.timeline);
  }
  for (const char* const path : {"/jitter/samples", "/burn/at_s", "/burn/rates"}) {
    keep_series(result, report, path);
  }
  for (const bench::Sweep& sweep : {bench::product_sweep(), bench::distance_sweep()}) {
    keep_text(result, report, sweep.block() + "/verdict");
  }
  require_sound(result);
  return result;
}

}  // namespace gpuscope::store
