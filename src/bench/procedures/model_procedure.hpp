#pragma once

#include <cstdint>
#include <string>

#include "bench/models/inference.hpp"
#include "bench/procedures/procedure.hpp"

// How a model becomes a figure.
namespace gpuscope::bench {

// `on_gpu` there, and fp32 on a CPU.
ElementType model_type(const Session& session, ElementType on_gpu);

// "graph" where models are replayed as CUDA graphs, and "eager" where kernels are launched one by
// one.
std::string model_mode(const Session& session);

Metric items_per_s(std::string unit, std::int64_t items_per_call);

// The operations of its matmuls, convolutions and attention.
Load load_of(const Pass& pass);

// The kernels that are chosen, each once, in the order of their first steps.
std::string implementations_of(const Pass& pass);

// Runs `pass` once, and on the way chooses each operation's kernel by timing it on its real inputs.
void choose_kernels(const Session& session, const Pass& pass);

// The same for a short pass that streams its weights, by timing all of it after `rewind`. Timed
// alone, a step would find its weights in the cache, and would not overlap its neighbours.
void choose_kernels_in_context(const Session& session, const Pass& pass, const Pass& rewind);
// Its choosing, where passes are graphs. Each choice may take `each_s`.
void choose_by_timing_pass(Backend& backend, const Pass& pass, const Pass& rewind, double each_s);

// `pass` as one call, in the session's mode. Kernels that are launched one by one get no gate:
// their gaps are what that mode is there to show.
measure::Subject subject_for(const Session& session, const Pass& pass);

// Chooses kernels, checks every layer, and measures. The timed calls must then repeat the outputs
// of the checked run.
void measure_inference(Session& session, Case& result, const Inference& inference,
                       const Procedure& procedure);

}  // namespace gpuscope::bench
