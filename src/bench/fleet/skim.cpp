#include "bench/fleet/skim.hpp"

#include <simdjson.h>

#include "base/os/clock.hpp"
#include "base/output/report_text.hpp"
#include "base/output/results_folder.hpp"
#include "base/text.hpp"
#include "bench/health/expected_ranges.hpp"
#include "bench/result_json.hpp"
#include "bench/store/saved_run.hpp"

namespace gpuscope::fleet {
namespace {

using Element = simdjson::dom::element;

std::string text_at(Element object, std::string_view key) {
  return printable(object[key].get_string().value());
}

bool holds(Element object, std::string_view key) {
  const auto found = object[key];
  return found.error() == simdjson::SUCCESS && !found.is_null();
}

Maybe<std::string> maybe_text_at(Element object, std::string_view key) {
  return holds(object, key) ? Maybe(text_at(object, key)) : Maybe<std::string>();
}

std::optional<double> number_at(Element object, std::string_view key) {
  return holds(object, key) ? std::optional(object[key].get_double().value()) : std::nullopt;
}

Maybe<int> count_at(Element object, std::string_view key) {
  return holds(object, key) ? Maybe(static_cast<int>(object[key].get_int64().value()))
                            : Maybe<int>();
}

bench::System skim_system(Element json) {
  bench::System system{.device = text_at(json, "device"),
                       .device_name = text_at(json, "device_name"),
                       .processors = static_cast<int>(json["processors"].get_int64().value()),
                       .hostname = text_at(json, "hostname"),
                       .gpu_uuid = maybe_text_at(json, "gpu_uuid"),
                       .driver_version = maybe_text_at(json, "driver_version")};
  if (const std::optional<double> watts = number_at(json, "power_limit_w")) {
    system.power_limit_w = *watts;
  }
  if (holds(json, "pcie_link")) {
    const Element link = json["pcie_link"];
    system.pcie_link = gpu::PcieLink{.cur_gen = count_at(link, "cur_gen"),
                                     .cur_width = count_at(link, "cur_width")};
  }
  return system;
}

bench::Place skim_place(Element json) {
  const auto count = [&](std::string_view key) {
    return static_cast<int>(json[key].get_int64().value());
  };
  return {text_at(json, "job"), count("rank"), count("ranks"), count("turn")};
}

// A stored verdict saves judging the report anew. That of a gpuscope which did not read the
// watchdog yet may not be today's: it accused some sound cards, and knew no floor and fewer cards.
bool has_current_verdict(Element json) {
  const std::string verdict = text_at(json["health"], "verdict");
  if (verdict == "healthy" || json["system"]["kernel_watchdog"].error() == simdjson::SUCCESS) {
    return true;
  }
  const simdjson::dom::array cases = json["cases"];
  for (const Element one : cases) {
    const std::string_view section = one["section"].get_string().value();
    if ((section == "gemm" || section == "bandwidth") &&
        number_at(one, "share_of_peak").value_or(1) < bench::kFloorShare) {
      return false;
    }
  }
  return verdict == "unknown" && holds(json["health"], "card") &&
         !contains_any(simdjson::minify(json["system"]), {"hw_slowdown"});
}

bench::Case skim_case(Element json) {
  bench::Case one{.section = text_at(json, "section"),
                  .name = text_at(json, "name"),
                  .workload = text_at(json, "workload"),
                  .value = json["value"].get_double().value(),
                  .unit = text_at(json, "unit"),
                  .higher_is_better = json["higher_is_better"].get_bool().value(),
                  .ci_low = number_at(json, "ci_low"),
                  .ci_high = number_at(json, "ci_high")};
  if (holds(json, "revision")) {
    one.revision = static_cast<int>(json["revision"].get_int64().value());
  }
  if (holds(json, "shrunk_from")) {
    one.shrunk_from = text_at(json, "shrunk_from");
  }
  if (holds(json, "shrunk_for")) {
    one.shrunk_for = Json(text_at(json, "shrunk_for")).get<bench::ShrunkFor>();
  }
  if (holds(json, "sustained")) {
    one.sustained = bench::SustainedFigure{.value = json["sustained"]["value"].get_double()};
  }
  return one;
}

}  // namespace

std::optional<bench::BenchResult> skim(const std::filesystem::path& file) try {
  thread_local simdjson::dom::parser parser;
  // A pipe has no size, and can be read only once.
  if (std::error_code ignored;
      !std::filesystem::is_regular_file(file, ignored) ||
      std::filesystem::file_size(file, ignored) > output::kLongestReportBytes) {
    return std::nullopt;
  }
  const Element json = parser.load(file.string());
  const auto start_time = os::parse_timestamp(text_at(json["meta"], "timestamp"));
  if (text_at(json, "schema") != store::kBenchSchema || !start_time ||
      holds(json["meta"], "fallback_reason") || !has_current_verdict(json)) {
    return std::nullopt;
  }
  bench::BenchResult result{
      .meta = {.start_time = *start_time,
               .status = Json(text_at(json["meta"], "status")).get<bench::Progress>()},
      .system = skim_system(json["system"])};
  if (holds(json["meta"], "place")) {
    result.meta.place = skim_place(json["meta"]["place"]);
  }
  const simdjson::dom::array sections = json["sections"];
  for (const Element one : sections) {
    result.sections.push_back({.core_wait_share = number_at(one, "core_wait_share")});
  }
  const simdjson::dom::array cases = json["cases"];
  for (const Element one : cases) {
    const std::string_view status = one["status"].get_string().value();
    if (status == "ok" && result.cases.emplace_back(skim_case(one)).value < 0) {
      return std::nullopt;
    }
    if (status == "out_of_memory") {
      result.cases.push_back({.section = text_at(one, "section"),
                              .name = text_at(one, "name"),
                              .status = bench::CaseStatus::out_of_memory});
    }
  }
  const simdjson::dom::array problems = json["health"]["problems"];
  for (const Element problem : problems) {
    result.health.problems.push_back(
        {text_at(problem, "cause"), text_at(problem, "evidence"), text_at(problem, "remedy")});
  }
  return result;
} catch (const simdjson::simdjson_error&) {
  return std::nullopt;
}

}  // namespace gpuscope::fleet
