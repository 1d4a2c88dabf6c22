#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "bench/checks/checked_run.hpp"
#include "bench/keys.hpp"
#include "bench/models/llama.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/sections.hpp"
#include "bench/sections/stream_case.hpp"
#include "bench/workloads/reference.hpp"

namespace gpuscope::bench {
namespace {

constexpr LlamaShape kCpuShape{ElementType::fp32, 8, 1024, 16, 4, 3584, 32000, true};

struct Lengths {
  std::int64_t prompt = 0;
  std::int64_t answer = 0;

  // The answer's first token comes from the prefill.
  std::int64_t decode_steps() const { return answer - 1; }
};

struct Loaded {
  Loaded(const Session& session, const LlamaShape& wanted, Lengths lengths)
      : shape(wanted),
        network(session.backend(), session.plan().seed),
        llama(network, shape),
        alone(llama.converse(1, lengths.prompt + lengths.answer)) {}

  LlamaShape shape;
  Network network;
  Llama llama;
  Conversation alone;
};

std::string size_of(const LlamaShape& shape) {
  return fmt::format("{}B", format_significant(static_cast<double>(shape.parameters()) / 1e9, 2));
}

template <class StreamWorkload, class Op>
double measure_stream(Session& session, const CaseName& name, int passes) {
  const Case result =
      attempt_stream<StreamWorkload, Op>(session, name, passes, Priority::other).result;
  session.publish(result, "/llm", {});
  return result.value.value_or(0);
}

// Every step reads all the weights, and each sequence's cache at its mean length.
double bytes_per_step(const LlamaShape& shape, std::int64_t batch, Lengths lengths) {
  const std::int64_t cached = batch * (lengths.prompt + lengths.answer / 2);
  return static_cast<double>(bytes_of(shape.type) * (shape.streamed_weights() +
                                                     cached * shape.cache_elements_per_token()));
}

void measure_decode(Session& session, Case& result, Loaded& model, std::int64_t batch,
                    Lengths lengths) {
  Backend& backend = session.backend();
  const Conversation conversation =
      batch == 1 ? model.alone : model.llama.converse(batch, model.alone.capacity);
  const Pass rewind = model.llama.move_to(conversation, lengths.prompt);
  const Inference token = model.llama.decode(conversation);
  choose_kernels_in_context(session, token.pass, rewind);
  result.implementation = implementations_of(token.pass);
  const measure::Work one_token = subject_for(session, token.pass).call;
  const measure::Work answer = [&] {
    launch(rewind);
    measure::repeated(one_token, static_cast<int>(lengths.decode_steps()))();
  };
  // The cache has room for one more step, which is checked layer by layer from where they ended.
  const auto check = [&] {
    const double position = backend.read_all(conversation.position).at(0);
    if (position != static_cast<double>(lengths.prompt + lengths.decode_steps()) ||
        backend.count_not_finite(token.outputs.at(0)) > 0) {
      throw WrongResult(fmt::format("decoding lost a step or its logits; {}", kWrongResultAdvice));
    }
    return run_checked(backend, token.pass, session.plan().seed);
  };
  const measure::Subject subject{.call = answer, .gate = measure::Gate::off};
  measure_calls(
      session, result,
      {.subject = subject, .reset = [&] { backend.poison(token.outputs.at(0)); }, .check = check},
      {.metric = with_load(items_per_s("tok/s", batch * lengths.decode_steps()),
                           {.bytes = bytes_per_step(model.shape, batch, lengths) *
                                     static_cast<double>(lengths.decode_steps()),
                            .precision = precision_of(model.shape.type)}),
       .iterations = IterationClass::heavy,
       .energy = {.priority = batch == 1 ? Priority::main : Priority::other}});
}

Maybe<double> share_of_bandwidth(const Session& session, double step_bytes, double step_ms,
                                 double bandwidth_gbps) {
  if (bandwidth_gbps <= 0) {
    return Missing{"the bandwidth could not be measured"};
  }
  if (step_bytes < 4 * static_cast<double>(session.backend().device().cache_bytes)) {
    return Missing{"much of the model fits the cache"};
  }
  return step_bytes / step_ms / 1e6 / bandwidth_gbps;
}

std::unique_ptr<Loaded> run_prefill(Session& session, Lengths lengths) {
  std::unique_ptr<Loaded> model;
  const Case result =
      session.attempt_shrinking({"prefill", "First token"}, [&](Case& one, std::int64_t divisor) {
        const LlamaShape on_gpu = divisor == 1 ? kLlama8B : kLlama1B;
        const LlamaShape shape = session.on_gpu() ? on_gpu : kCpuShape;
        one.workload = fmt::format("{} in {}, {} tokens in and {} out", size_of(shape),
                                   name_of(shape.type), lengths.prompt, lengths.answer);
        auto loaded = std::make_unique<Loaded>(session, shape, lengths);
        const Inference prefill = loaded->llama.prefill(loaded->alone, lengths.prompt);
        measure_inference(session, one, prefill,
                          {.metric = {.unit = "ms",
                                      .from_ms = [](double ms) { return ms; },
                                      .load = load_of(prefill.pass)},
                           .iterations = IterationClass::heavy});
        model = std::move(loaded);
      });
  const LlamaShape shape = model ? model->shape : LlamaShape{};
  session.publish(result, "/llm",
                  {{"mode", Key::Value(model_mode(session))},
                   {"prompt_tokens", Key::Value(lengths.prompt)},
                   {"new_tokens", Key::Value(lengths.answer)},
                   key("parameters", result, model ? shape.parameters() : 0),
                   key("dtype", result, name_of(shape.type)),
                   value_key("ttft_ms", result),
                   key("prefill_tokens_per_s", result,
                       1e3 * static_cast<double>(lengths.prompt) / result.value.value_or(1)),
                   oom_key(result),
                   power_key("prefill_power", result),
                   memory_key("prefill_memory", result)});
  return model;
}

void run_llm(Session& session) {
  const Lengths lengths = session.on_gpu() ? Lengths{1024, 128} : Lengths{128, 16};
  const std::unique_ptr<Loaded> model = run_prefill(session, lengths);
  session.publish("/llm", {{"decode", Key::Value(std::vector<double>{})}});
  if (!model) {
    return;
  }
  // Measured here, so that the share stands whichever other sections run.
  const double copy_gbps =
      measure_stream<CopyWorkload, op::Copy>(session, {"copy", "Memory: copy"}, 2);
  const double bandwidth_gbps = std::max(
      copy_gbps, measure_stream<SumWorkload, op::Sum>(session, {"read", "Memory: read"}, 1));

  for (int index = 0; const std::int64_t batch : {1, 32}) {
    const double step_bytes = bytes_per_step(model->shape, batch, lengths);
    double step_ms = 0;
    Maybe<double> share;
    const Case result = session.attempt(
        {fmt::format("decode_{}", batch), fmt::format("Decode, batch {}", batch)}, [&](Case& one) {
          one.workload = fmt::format("{} in {}", size_of(model->shape), name_of(model->shape.type));
          one.revision = session.on_gpu() ? std::optional(1) : std::nullopt;
          // A case that ran out of memory may have left steps behind.
          model->network.take_pass();
          measure_decode(session, one, *model, batch, lengths);
          step_ms = summary_of(one).median_ms / static_cast<double>(lengths.decode_steps());
          share = share_of_bandwidth(session, step_bytes, step_ms, bandwidth_gbps);
          if (share) {
            one.note = fmt::format("{:.0f}% of the bandwidth", 100 * *share);
          }
        });
    session.publish(result, fmt::format("/llm/decode/{}", index++),
                    {{"batch", Key::Value(batch)},
                     value_key("tokens_per_s", result),
                     per_watt_key("tokens_per_s_per_W", result),
                     key("ms_per_step", result, step_ms),
                     key("GBps", result, step_bytes / step_ms / 1e6),
                     key("bandwidth_share", result, share),
                     oom_key(result),
                     power_key("power", result),
                     memory_key("memory", result)});
  }
}

}  // namespace

Section llm_section() {
  return {.name = "llm", .title = "Language model", .presets = {"full", "llm"}, .run = run_llm};
}

}  // namespace gpuscope::bench
