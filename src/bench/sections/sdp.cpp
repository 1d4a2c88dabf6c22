#include <fmt/format.h>

#include <algorithm>

#include "bench/keys.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/sections.hpp"

namespace gpuscope::bench {
namespace {

// Long attention draws more than the power limit, as a matmul does. Only a short warm-up comes
// before its bursts, so a shorter rest is enough.
constexpr double kIdleS = 0.15;

double operations_of(const AttentionShape& shape) {
  const auto tokens = static_cast<double>(shape.tokens);
  return (shape.causal ? 2 : 4) * static_cast<double>(shape.batch * shape.heads * shape.head_dim) *
         tokens * tokens;
}

// The length names the case, so it is the batch that gives way, and then the heads.
AttentionShape with_fewer_heads(AttentionShape shape, std::int64_t divisor) {
  const std::int64_t of_batch = std::min(divisor, shape.batch);
  shape.batch /= of_batch;
  shape.heads /= divisor / of_batch;
  return shape;
}

void measure_case(Session& session, const AttentionShape& full, Priority priority,
                  std::size_t index) {
  AttentionShape shape = full;
  const CaseName name{fmt::format("{}{}", shape.tokens, shape.causal ? "_causal" : ""),
                      fmt::format("{}{}", shape.tokens, shape.causal ? ", causal" : "")};
  const auto measure = [&](Case& one, std::int64_t divisor) {
    shape = with_fewer_heads(full, divisor);
    one.workload = fmt::format("[{}, {}, length, {}] in {}", shape.batch, shape.heads,
                               shape.head_dim, name_of(shape.type));
    Network network(session.backend(), session.plan().seed);
    const Inference inference = build_attention(network, shape);
    measure_inference(session, one, inference,
                      {.metric = teraflops(session, load_of(inference.pass)),
                       .style = Style::burst,
                       .iterations = IterationClass::heavy,
                       .energy = {.priority = priority},
                       .idle_s = kIdleS});
    one.note = name_of(inference.pass.at(0).kernel().attention_mode);
  };
  const Case result = session.attempt_within_watchdog(name, full.batch * full.heads, measure);
  if (!result.ok()) {
    shape = full;
  }
  const auto tokens = static_cast<double>(shape.batch * shape.tokens);
  const double tokens_per_teraflop = tokens / operations_of(shape) * 1e12;
  session.publish(result, fmt::format("/sdp_attention/cases/{}", index),
                  {{"seq_len", Key::Value(shape.tokens)},
                   {"batch", Key::Value(shape.batch)},
                   {"heads", Key::Value(shape.heads)},
                   {"head_dim", Key::Value(shape.head_dim)},
                   {"causal", Key::Value(shape.causal)},
                   key("mode", result, result.note.value_or("")),
                   ms_key("ms_per_call", result),
                   value_key("tflops", result),
                   sustained_key("sustained_tflops", result),
                   key("tokens_per_s", result, result.value.value_or(0) * tokens_per_teraflop),
                   per_watt_key("tokens_per_s_per_W", result, tokens_per_teraflop),
                   oom_key(result),
                   power_key("power", result),
                   memory_key("memory", result)});
}

void run_sdp(Session& session) {
  using SequenceLengths = std::vector<std::int64_t>;
  const SequenceLengths lengths = session.plan().attention_lengths.value_or(
      session.on_gpu() ? SequenceLengths{512, 2048, 8192} : SequenceLengths{512, 1024, 2048});
  AttentionShape shape{.type = model_type(session, ElementType::bf16),
                       .mode = session.plan().attention_mode,
                       .batch = session.on_gpu() ? 4 : 1,
                       .heads = session.on_gpu() ? 16 : 8,
                       .head_dim = 128};
  session.publish("/sdp_attention", {{"mode", Key::Value(name_of(shape.mode))},
                                     {"dtype", Key::Value(name_of(shape.type))}});
  for (std::size_t index = 0; index < 2 * lengths.size(); ++index) {
    shape.tokens = lengths[index / 2];
    shape.causal = index % 2 == 1;
    const bool main = !shape.causal && index / 2 == lengths.size() / 2;
    measure_case(session, shape, main ? Priority::main : Priority::other, index);
  }
}

}  // namespace

Section sdp_section() {
  return {
      .name = "sdp", .title = "Attention", .presets = {"standard", "full", "llm"}, .run = run_sdp};
}

}  // namespace gpuscope::bench
