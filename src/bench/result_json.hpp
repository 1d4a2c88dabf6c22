#pragma once

#include "base/json.hpp"
#include "bench/result.hpp"

// The stored names of a result's fields. They are a contract: add to them, and rename none.

namespace gpuscope {

void fields(const auto& io, Is<MemoryUse> auto& memory) {
  io("peak_allocated_bytes", memory.allocated_bytes);
  io("peak_reserved_bytes", memory.reserved_bytes);
}

}  // namespace gpuscope

namespace gpuscope::measure {

NLOHMANN_JSON_SERIALIZE_ENUM(StopReason, {{StopReason::tight_interval, "tight_interval"},
                                          {StopReason::time_budget, "time_budget"},
                                          {StopReason::fixed_count, "fixed_count"}})

void fields(const auto& io, Is<Timing> auto& timing) {
  io("median_ms", timing.summary.median_ms);
  io("ci_low_ms", timing.summary.ci_low_ms);
  io("ci_high_ms", timing.summary.ci_high_ms);
  io("confidence", timing.summary.confidence);
  io("p95_ms", timing.summary.p95_ms);
  io("mean_ms", timing.summary.mean_ms);
  io("stdev_ms", timing.summary.stdev_ms);
  io("min_ms", timing.summary.min_ms);
  io("max_ms", timing.summary.max_ms);
  io("samples", timing.summary.samples);
  io("calls_per_sample", timing.calls_per_sample);
  io("bursts", timing.bursts);
  io("stopped_by", timing.stopped_by);
}

}  // namespace gpuscope::measure

namespace gpuscope::gpu {

void fields(const auto& io, Is<Power> auto& power) {
  io("avg_w", power.avg_w);
  io("avg_w_error", power.avg_w_error);
  io("peak_w", power.peak_w);
  io("joules", power.joules);
  io("window_s", power.window_s);
  io("temperature_c", power.temperature_c);
  io("sm_clock_mhz", power.sm_clock_mhz);
  io("memory_clock_mhz", power.memory_clock_mhz);
  io("throttle_reasons", power.throttle_reasons);
}

void fields(const auto& io, Is<MemoryErrors> auto& errors) {
  io("corrected", errors.corrected);
  io("uncorrected", errors.uncorrected);
  io("repair_pending", errors.repair_pending);
  io("repair_failed", errors.repair_failed);
}

void fields(const auto& io, Is<NvLinks> auto& links) {
  io("up", links.up);
  io("down", links.down);
  io("to_switch", links.to_switch);
}

void fields(const auto& io, Is<ThrottleCount> auto& count) {
  io("name", count.reason);
  io("readings", count.readings);
  io("sm_clock_mhz", count.sm_clock_mhz);
  io("power_w", count.power_w);
}

void fields(const auto& io, Is<Throttling> auto& throttling) {
  io("readings", throttling.readings);
  io("reasons", throttling.reasons);
}

void fields(const auto& io, Is<Timeline> auto& timeline) {
  io("at_s", timeline.at_s);
  io("power_w", timeline.power_w);
  io("temperature_c", timeline.temperature_c);
  io("sm_clock_mhz", timeline.sm_clock_mhz);
}

void fields(const auto& io, Is<PcieLink> auto& link) {
  io("max_gen", link.max_gen);
  io("max_width", link.max_width);
  io("cur_gen", link.cur_gen);
  io("cur_width", link.cur_width);
  io("busId", link.bus_id);
}

}  // namespace gpuscope::gpu

namespace gpuscope::bench {

NLOHMANN_JSON_SERIALIZE_ENUM(CaseStatus, {{CaseStatus::ok, "ok"},
                                          {CaseStatus::skipped, "skipped"},
                                          {CaseStatus::out_of_memory, "out_of_memory"},
                                          {CaseStatus::failed, "failed"},
                                          {CaseStatus::wrong_result, "wrong_result"}})

NLOHMANN_JSON_SERIALIZE_ENUM(ShrunkFor,
                             {{ShrunkFor::memory, "memory"}, {ShrunkFor::watchdog, "watchdog"}})

NLOHMANN_JSON_SERIALIZE_ENUM(Progress, {{Progress::not_run, "not_run"},
                                        {Progress::running, "running"},
                                        {Progress::complete, "complete"},
                                        {Progress::failed, "failed"},
                                        {Progress::interrupted, "interrupted"}})

NLOHMANN_JSON_SERIALIZE_ENUM(Verdict, {{Verdict::unknown, "unknown"},
                                       {Verdict::healthy, "healthy"},
                                       {Verdict::degraded, "degraded"}})

void fields(const auto& io, Is<Problem> auto& problem) {
  io("cause", problem.cause);
  io("evidence", problem.evidence);
  io("remedy", problem.remedy);
}

void fields(const auto& io, Is<Place> auto& place) {
  io("job", place.job);
  io("rank", place.rank);
  io("ranks", place.ranks);
  io("turn", place.turn);
}

void fields(const auto& io, Is<Health> auto& health) {
  io("verdict", health.verdict);
  io("summary", health.summary);
  io("card", health.card);
  io("problems", health.problems);
  io("low_figures", health.low_figures);
}

void fields(const auto& io, Is<Afterwards> auto& afterwards) {
  io("ecc", afterwards.ecc);
  io("other_processes", afterwards.other_processes);
  io("nvlink", afterwards.nvlink);
  io("xids", afterwards.xids);
  io("thermal_slowdown_s", afterwards.thermal_slowdown_s);
  io("throttling", afterwards.throttling);
}

void fields(const auto& io, Is<Expected> auto& expected) {
  io("low", expected.low);
  io("high", expected.high);
  io("decides", expected.decides);
}

void fields(const auto& io, Is<Rates> auto& rates) {
  io("tflops", rates.tflops);
  io("GBps", rates.gbps);
  io("precision", rates.precision);
}

void fields(const auto& io, Is<Check> auto& check) {
  io("method", check.method);
  io("error", check.error);
  io("tolerance", check.tolerance);
}

void fields(const auto& io, Is<SustainedFigure> auto& sustained) {
  io("value", sustained.value);
  io("window_s", sustained.window_s);
  io("per_watt", sustained.per_watt);
  io("expected", sustained.expected);
}

void fields(const auto& io, Is<Case> auto& one) {
  io("section", one.section);
  io("name", one.name);
  io("label", one.label);
  io("workload", one.workload);
  io("revision", one.revision);
  io("status", one.status);
  io("reason", one.reason);
  io("shrunk_from", one.shrunk_from);
  io("shrunk_for", one.shrunk_for);
  io("value", one.value);
  io("unit", one.unit);
  io("higher_is_better", one.higher_is_better);
  io("ci_low", one.ci_low);
  io("ci_high", one.ci_high);
  io("relative_error", one.relative_error);
  io("upper_bound", one.upper_bound);
  io("rates", one.rates);
  io("share_of_peak", one.share_of_peak);
  io("peak_of", one.peak_of);
  io("expected", one.expected);
  io("note", one.note);
  io("emulated", one.emulated);
  io("implementation", one.implementation);
  io("timing", one.timing);
  io("check", one.check);
  io("sustained", one.sustained);
  io("power", one.power);
  io("memory", one.memory);
}

void fields(const auto& io, Is<System> auto& system) {
  io("device", system.device);
  io("device_name", system.device_name);
  io("processors", system.processors);
  io("cache_bytes", system.cache_bytes);
  io("hostname", system.hostname);
  io("os", system.os);
  io("cpu_name", system.cpu_name);
  io("cpu_cores", system.cpu_cores);
  io("host_memory_bytes", system.host_memory_bytes);
  io("gpu_name", system.gpu_name);
  io("gpu_uuid", system.gpu_uuid);
  io("compute_capability", system.compute_capability);
  io("total_vram_bytes", system.total_vram_bytes);
  io("driver_version", system.driver_version);
  io("cuda_driver_version", system.cuda_driver_version);
  io("cuda_runtime_version", system.cuda_runtime_version);
  io("cublas_version", system.cublas_version);
  io("cudnn_version", system.cudnn_version);
  io("onednn_version", system.onednn_version);
  io("pcie_link", system.pcie_link);
  io("power_limit_w", system.power_limit_w);
  io("default_power_limit_w", system.default_power_limit_w);
  io("ecc", system.ecc);
  io("other_processes", system.other_processes);
  io("busy_before", system.busy_before);
  io("max_sm_clock_mhz", system.max_sm_clock_mhz);
  io("throttle_reasons", system.throttle_reasons);
  io("nvlink", system.nvlink);
  io("kernel_watchdog", system.kernel_watchdog);
}

void fields(const auto& io, Is<SectionResult> auto& section) {
  io("name", section.name);
  io("title", section.title);
  io("status", section.status);
  io("duration_s", section.duration_s);
  io("start_s", section.start_s);
  io("core_wait_share", section.core_wait_share);
}

}  // namespace gpuscope::bench
