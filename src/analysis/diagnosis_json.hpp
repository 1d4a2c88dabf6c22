#pragma once

#include "analysis/diagnosis.hpp"
#include "base/json.hpp"

namespace gpuscope::trace {

void fields(const auto& io, Is<Source> auto& source) {
  io("file", source.file);
  io("format", source.format);
  io("fingerprint", source.fingerprint);
}

void fields(const auto& io, Is<CardProcess> auto& process) {
  io("pid", process.pid);
  io("name", process.name);
  io("memory_bytes", process.memory_bytes);
}

}  // namespace gpuscope::trace

namespace gpuscope::analysis {

void fields(const auto& io, Is<MeanStep> auto& mean) {
  io("count", mean.count);
  io("ms", mean.ms);
  io("standard_error_ms", mean.standard_error_ms);
}

void fields(const auto& io, Is<OtherLoop> auto& loop) {
  io("name", loop.name);
  io("steps", loop.steps);
}

void fields(const auto& io, Is<StepTimes> auto& steps) {
  io("found_by", steps.found_by);
  io("steady", steps.steady);
  io("all", steps.all);
  io("kernels_per_step", steps.kernels_per_step);
  io("kernel_ms_per_step", steps.kernel_ms_per_step);
  io("tail_s", steps.tail_s);
  io("other_loops", steps.other_loops);
}

void fields(const auto& io, Is<DeviceUse> auto& device) {
  io("id", device.id);
  io("rank", device.rank);
  io("name", device.name);
  io("kernels", device.kernels);
  io("samples", device.samples);
  io("busy_s", device.busy_s);
  io("span_s", device.span_s);
  io("utilization", device.utilization);
  io("logged_utilization", device.logged_utilization);
  io("exposed_communication", device.exposed_communication);
  io("uuid", device.uuid);
  io("active_utilization", device.active_utilization);
  io("steps", device.steps);
  io("active_samples", device.active_samples);
  io("logged_memory_bytes", device.logged_memory_bytes);
}

void fields(const auto& io, Is<Step> auto& step) {
  io("count", step.count);
  io("ms", step.ms);
  io("mean_ms", step.mean_ms);
  io("found_by", step.found_by);
  io("traced_count", step.traced_count);
}

void fields(const auto& io, Is<StepParts> auto& parts) {
  io("loading", parts.loading);
  io("forward", parts.forward);
  io("backward", parts.backward);
  io("optimizer", parts.optimizer);
  io("other", parts.other);
}

void fields(const auto& io, Is<Steady> auto& steady) {
  io("from_s", steady.from_s);
  io("to_s", steady.to_s);
  io("capture_s", steady.capture_s);
  io("chosen_by", steady.chosen_by);
}

void fields(const auto& io, Is<Summary> auto& summary) {
  io("idle_share", summary.idle_share);
  io("upload_s", summary.upload_s);
  io("download_s", summary.download_s);
  io("launches_per_s", summary.launches_per_s);
  io("short_kernel_share", summary.short_kernel_share);
  io("memory_bytes", summary.memory_bytes);
  io("peak_memory_bytes", summary.peak_memory_bytes);
  io("free_memory_bytes", summary.free_memory_bytes);
  io("sm_activity", summary.sm_activity);
  io("sm_occupancy", summary.sm_occupancy);
  io("tensor_activity", summary.tensor_activity);
  io("dram_activity", summary.dram_activity);
  io("cpu_load", summary.cpu_load);
  io("busiest_core_load", summary.busiest_core_load);
  io("platform", summary.platform);
  io("flops_per_step", summary.flops_per_step);
  io("estimated_flops_share", summary.estimated_flops_share);
  io("mfu", summary.mfu);
  io("headroom", summary.headroom);
  io("operator_coverage", summary.operator_coverage);
  io("line_coverage", summary.line_coverage);
}

void fields(const auto& io, Is<Where> auto& where) {
  io("file", where.file);
  io("line", where.line);
  io("function", where.function);
  io("line_starts_function", where.line_starts_function);
}

void fields(const auto& io, Is<Phase> auto& phase) {
  io("name", phase.name);
  io("start_s", phase.start_s);
  io("seconds", phase.seconds);
  io("share", phase.share);
  io("step", phase.step);
  io("utilization", phase.utilization);
  io("is_diagnosed", phase.is_diagnosed);
  io("step_parts", phase.step_parts);
  io("where", phase.where);
}

void fields(const auto& io, Is<PartialFix> auto& partial) {
  io("fix", partial.fix);
  io("speedup", partial.speedup);
}

void fields(const auto& io, Is<Finding> auto& finding) {
  io("cause", finding.cause);
  io("title", finding.title);
  io("phase", finding.phase);
  io("share", finding.share);
  io("speedup", finding.speedup);
  io("where", finding.where);
  io("library", finding.library);
  io("place", finding.place);
  io("evidence", finding.evidence);
  io("fix", finding.fix);
  io("partial", finding.partial);
  io("caveat", finding.caveat);
}

void fields(const auto& io, Is<OperatorUse> auto& use) {
  io("name", use.name);
  io("shapes", use.shapes);
  io("dtype", use.dtype);
  io("calls", use.calls);
  io("total_s", use.total_s);
  io("flops", use.flops);
  io("bytes", use.bytes);
  io("limit_s", use.limit_s);
  io("where", use.where);
  io("library", use.library);
  io("module", use.module);
  io("backward", use.backward);
}

void fields(const auto& io, Is<LineTime> auto& line) {
  fields(io, line.where);
  io("gpu_s", line.gpu_s);
  io("share", line.share);
}

void fields(const auto& io, Is<LineUse> auto& line) {
  fields(io, line.time);
  io("within", line.within);
}

void fields(const auto& io, Is<ModuleUse> auto& module) {
  io("name", module.name);
  io("gpu_s", module.gpu_s);
  io("share", module.share);
}

void fields(const auto& io, Is<StepLine> auto& line) {
  io("where", line.where);
  io("called", line.called);
  io("gpu_ms", line.gpu_ms);
  io("idle_ms", line.idle_ms);
}

void fields(const auto& io, Is<StepOperator> auto& one) {
  io("name", one.name);
  io("backward", one.backward);
  io("dtype", one.dtype);
  io("gpu_ms", one.gpu_ms);
}

void fields(const auto& io, Is<PerStep> auto& step) {
  io("ms", step.ms);
  io("lines", step.lines);
  io("ops", step.ops);
}

void fields(const auto& io, Is<TimeShare> auto& time) {
  io("cause", time.cause);
  io("title", time.title);
  io("seconds", time.seconds);
  io("share", time.share);
}

void fields(const auto& io, Is<StallReason> auto& stall) {
  io("reason", stall.reason);
  io("share", stall.share);
}

void fields(const auto& io, Is<Kernel> auto& kernel) {
  io("name", kernel.name);
  io("calls", kernel.calls);
  io("total_s", kernel.total_s);
  io("share", kernel.share);
  io("occupancy", kernel.occupancy);
  io("tensor_cores", kernel.tensor_cores);
  io("bound", kernel.bound);
  io("measured", kernel.measured);
  io("compute_throughput", kernel.compute_throughput);
  io("memory_throughput", kernel.memory_throughput);
  io("stall_reasons", kernel.stall_reasons);
  io("outside_loop", kernel.outside_loop);
  io("blocks", kernel.blocks);
}

void fields(const auto& io, Is<Straggler> auto& straggler) {
  io("device", straggler.device);
  io("rank", straggler.rank);
  io("share", straggler.share);
  io("cause", straggler.cause);
}

void fields(const auto& io, Is<Series> auto& series) {
  io("unit", series.unit);
  io("at", series.at);
  io("utilization", series.utilization);
}

void fields(const auto& io, Is<Block> auto& block) {
  io("lane", block.lane);
  io("cause", block.cause);
  io("name", block.name);
  io("from_ms", block.from_ms);
  io("to_ms", block.to_ms);
}

void fields(const auto& io, Is<Limitation> auto& limitation) {
  io("reason", limitation.reason);
  io("remedy", limitation.remedy);
}

void fields(const auto& io, Is<Recording> auto& recording) {
  io("command", recording.command);
  io("host", recording.host);
  io("bursts", recording.bursts);
  io("recorder_share", recording.recorder_share);
  io("command_is_masked", recording.command_is_masked);
}

void fields(const auto& io, Is<Uncaught> auto& error) {
  io("type", error.type);
  io("where", error.where);
}

void fields(const auto& io, Is<Program> auto& program) {
  io("status", program.status);
  io("signal", program.signal);
  io("error", program.error);
}

void fields(const auto& io, Is<Job> auto& job) {
  io("ranks", job.ranks);
  io("missing_ranks", job.missing_ranks);
}

void fields(const auto& io, Is<OtherProcesses> auto& others) {
  io("found_by", others.found_by);
  io("count", others.count);
  io("were_busy", others.were_busy);
  io("processes", others.processes);
}

void fields(const auto& io, Is<MemoryHolder> auto& holder) {
  io("bytes", holder.bytes);
  io("kind", holder.kind);
  io("where", holder.where);
}

void fields(const auto& io, Is<MemorySeries> auto& series) {
  io("at_s", series.at_s);
  io("allocated_bytes", series.allocated_bytes);
  io("reserved_bytes", series.reserved_bytes);
}

void fields(const auto& io, Is<LargestBatch> auto& batch) {
  io("factor", batch.factor);
  io("size", batch.size);
  io("size_now", batch.size_now);
}

void fields(const auto& io, Is<Memory> auto& memory) {
  io("counted_by", memory.counted_by);
  io("device", memory.device);
  io("rank", memory.rank);
  io("peak_bytes", memory.peak_bytes);
  io("reserved_bytes", memory.reserved_bytes);
  io("capacity_bytes", memory.capacity_bytes);
  io("growth_bytes_per_step", memory.growth_bytes_per_step);
  io("at_peak", memory.at_peak);
  io("series", memory.series);
  io("largest_batch", memory.largest_batch);
}

void fields(const auto& io, Is<Diagnosis> auto& diagnosis) {
  io("program", diagnosis.program);
  io("sources", diagnosis.sources);
  io("recording", diagnosis.recording);
  io("framework", diagnosis.framework);
  io("devices", diagnosis.devices);
  io("subject", diagnosis.subject);
  io("step", diagnosis.step);
  io("steady", diagnosis.steady);
  io("phases", diagnosis.phases);
  io("examined", diagnosis.examined);
  io("unseen", diagnosis.unseen);
  io("coverage", diagnosis.coverage);
  io("missing", diagnosis.missing);
  io("job", diagnosis.job);
  io("other_processes", diagnosis.other_processes);
  io("summary", diagnosis.summary);
  io("findings", diagnosis.findings);
  io("combined_speedup", diagnosis.combined_speedup);
  io("limitation", diagnosis.limitation);
  io("time", diagnosis.time);
  io("kernels", diagnosis.kernels);
  io("ops", diagnosis.ops);
  io("lines", diagnosis.lines);
  io("modules", diagnosis.modules);
  io("per_step", diagnosis.per_step);
  io("memory", diagnosis.memory);
  io("straggler", diagnosis.straggler);
  io("series", diagnosis.series);
  io("typical_step", diagnosis.typical_step);
  io("warnings", diagnosis.warnings);
}

}  // namespace gpuscope::analysis
