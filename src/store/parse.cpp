#include "store/parse.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/crossover_sweeps.hpp"
#include "bench/result_json.hpp"
#include "os/clock.hpp"
#include "store/meta_json.hpp"
#include "store/store.hpp"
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
      if (!quoted && text.front() == word.front() && text.starts_with(word)) {
        piece = "null";
        length = word.size();
      }
    }
    json += piece;
    text.remove_prefix(std::min(length, text.size()));
  }
  return json;
}

// The library looks a key up among all before it, and copies and prints by recursion.
void require_modest_shape(std::string_view text) {
  constexpr std::size_t kDeepest = 32;
  constexpr int kMostKeys = 4096;
  std::vector<int> keys;  // Of each list and object that is open.
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (quoted || letter == '"') {
      at += letter == '\\' ? 1 : 0;
      quoted = quoted != (letter == '"');
    } else if (letter == '[' || letter == '{') {
      keys.push_back(0);
    } else if ((letter == ']' || letter == '}') && !keys.empty()) {
      keys.pop_back();
    } else if (letter == ':' && !keys.empty() && ++keys.back() > kMostKeys) {
      throw Error(fmt::format("one of its objects has over {} keys", kMostKeys));
    }
    if (keys.size() > kDeepest) {
      throw Error("it is nested too deeply");
    }
  }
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
  if (text.size() > kLongestReportBytes) {
    throw Error(
        fmt::format("it is longer than a report's limit of {}", format_bytes(kLongestReportBytes)));
  }
  require_modest_shape(text);
  // Not with a callback: the library then goes through a list again after each object in it.
  Json report = Json::parse(with_null_for_nan(text));
  for (std::vector pending{&report}; !pending.empty();) {
    Json& value = *pending.back();
    pending.pop_back();
    if (value.is_string()) {
      value = printable(value.get_ref<const std::string&>());
    } else if (value.is_structured()) {
      std::ranges::transform(value, std::back_inserter(pending), [](Json& part) { return &part; });
    }
  }
  return report;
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
