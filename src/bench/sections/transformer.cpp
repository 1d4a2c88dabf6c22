#include <fmt/format.h>

#include "base/text.hpp"
#include "bench/keys.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/sections.hpp"

namespace gpuscope::bench {
namespace {

void run_transformer(Session& session) {
  const EncoderShape shape{.type = model_type(session, ElementType::fp16),
                           .batch = session.on_gpu() ? 8 : 2,
                           .tokens = session.on_gpu() ? 1024 : 256};
  const Case result = session.attempt({"encoder", "Inference"}, [&](Case& one) {
    one.workload = fmt::format("{} layers of width {}, {} × {} tokens in {}", shape.layers,
                               shape.width, shape.batch, shape.tokens, name_of(shape.type));
    // Only Hopper has kernels of our own for it.
    if (session.backend().device().gpu.value_or(GpuFacts{}).compute_capability == 90) {
      one.revision = 1;
    }
    Network network(session.backend(), session.plan().seed);
    const Inference encoder = build_encoder(network, shape);
    measure_inference(session, one, encoder,
                      {.metric = with_load(items_per_s("tok/s", shape.batch * shape.tokens),
                                           load_of(encoder.pass)),
                       .iterations = IterationClass::heavy,
                       .energy = {.priority = Priority::main}});
    one.note = fmt::format("{} ms a pass", format_significant(summary_of(one).median_ms));
  });
  session.publish(result, "/transformer",
                  {{"mode", Key::Value(model_mode(session))},
                   {"dtype", Key::Value(name_of(shape.type))},
                   {"amp", Key::Value(shape.type != ElementType::fp32)},
                   {"seq_len", Key::Value(shape.tokens)},
                   {"batch", Key::Value(shape.batch)},
                   ms_key("ms_per_forward", result),
                   value_key("tokens_per_s", result),
                   per_watt_key("tokens_per_s_per_W", result),
                   oom_key(result),
                   power_key("power", result),
                   memory_key("memory", result)});
}

}  // namespace

Section transformer_section() {
  return {.name = "transformer",
          .title = "Encoder",
          .presets = {"quick", "standard", "full", "llm"},
          .run = run_transformer};
}

}  // namespace gpuscope::bench
