#include <fmt/format.h>

#include <array>
#include <set>

#include "base/errors.hpp"
#include "bench/checks/checked_run.hpp"
#include "bench/keys.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/sections.hpp"

namespace gpuscope::bench {
namespace {

struct SearchSpec {
  CaseName name;
  std::string workload;
  std::string unit;
  std::int64_t first = 1;
  std::int64_t most = 0;  // Beyond it, an index would need more than 31 bits.
  std::function<Inference(Network&, std::int64_t size)> build;
};

// With each operation's first kernel: a search is about room, and has many trials to make.
double step_ms(const Session& session, const SearchSpec& spec, std::int64_t size) {
  Network network(session.backend(), session.plan().seed);
  const Pass pass = spec.build(network, size).pass;
  // An operation's first call loads its code, and touches its pages.
  for (std::set<const Choice*> warm; const Step& step : pass) {
    if (warm.insert(step.choice.get()).second) {
      step.launch();
    }
  }
  return session.backend().timer().time_ms([&] { launch(pass); }, 1, measure::Gate::off).at(0);
}

std::string ending_of(const Search& search, const SearchLimits& limits) {
  const std::array endings{
      std::string("a larger size does not fit the memory"),
      fmt::format("a larger size takes over {} ms (--search-max-ms)", limits.max_ms),
      fmt::format("stopped after {} trials (--search-max-trials)", search.trials),
      std::string("more would overflow a 32-bit index"),
      std::string("more could outlast the driver's watchdog")};
  return endings.at(static_cast<std::size_t>(search.ended_by));
}

void run_search(Session& session, const SearchSpec& spec, const std::string& block,
                const std::string& largest_key, ElementType type) {
  const SearchLimits& limits = session.plan().search_limits;
  Search search;
  const Case result = session.attempt(spec.name, [&](Case& one) {
    one.workload = fmt::format("{}, within {} ms", spec.workload, limits.max_ms);
    search = search_largest(spec.first, spec.most, limits,
                            [&](std::int64_t size) { return step_ms(session, spec, size); });
    if (search.largest == 0 && search.ended_by == SearchEnd::memory) {
      throw OutOfMemory("not even the smallest size fits the free memory");
    }
    if (search.largest == 0 && search.ended_by == SearchEnd::watchdog) {
      throw Unsupported("even the smallest size could outlast the driver's watchdog");
    }
    if (search.largest == 0) {
      throw Unsupported(fmt::format(
          "no size that was tried runs within {} ms; raise --search-max-ms or --search-max-trials",
          limits.max_ms));
    }
    Network network(session.backend(), session.plan().seed);
    one.check = run_checked(session.backend(), spec.build(network, search.largest).pass,
                            session.plan().seed);
    one.value = static_cast<double>(search.largest);
    one.unit = spec.unit;
    one.higher_is_better = true;
    one.note = ending_of(search, limits);
  });
  session.publish(result, block,
                  {key(largest_key, result, search.largest),
                   key("ms_per_step", result, search.step_ms),
                   key("ended_by", result, name_of(search.ended_by)),
                   {"trials", Key::Value(std::int64_t{search.trials})},
                   {"search_dtype", Key::Value(name_of(type))},
                   {"search_max_ms", Key::Value(limits.max_ms)},
                   oom_key(result),
                   memory_key("memory", result)});
}

constexpr std::int64_t kLargestIndex = (std::int64_t{1} << 31U) - 1;

void run_maxbatch(Session& session) {
  const ElementType type = model_type(session, ElementType::fp16);
  const std::int64_t image_size = session.on_gpu() ? 224 : 64;
  session.publish("/max_batch_search", {{"img_size", Key::Value(image_size)}});
  // Only the last layer takes the whole batch in one step.
  constexpr std::int64_t kFeatures = 128;
  run_search(session,
             {.name = {"small_cnn", "Small CNN"},
              .workload = fmt::format("{}² in {}", image_size, name_of(type)),
              .unit = "images",
              .first = 16,
              .most = kLargestIndex / kFeatures,
              .build =
                  [=](Network& network, std::int64_t batch) {
                    return build_small_cnn(network, {type, batch, image_size});
                  }},
             "/max_batch_search", "max_batch_infer_simplecnn", type);
}

void run_maxseq(Session& session) {
  const EncoderShape shape{.type = model_type(session, ElementType::fp16), .batch = 1};
  session.publish("/max_seq_len_search", {{"batch", Key::Value(shape.batch)}});
  run_search(session,
             {.name = {"encoder", "Encoder"},
              .workload = fmt::format("batch 1 in {}", name_of(shape.type)),
              .unit = "tokens",
              .first = session.on_gpu() ? 4096 : 256,
              .most = kLargestIndex / shape.hidden,
              .build =
                  [shape = shape](Network& network, std::int64_t tokens) mutable {
                    shape.tokens = tokens;
                    return build_encoder(network, shape);
                  }},
             "/max_seq_len_search", "max_seq_len_infer_transformer", shape.type);
}

}  // namespace

Section maxbatch_section() {
  return {.name = "maxbatch",
          .title = "Largest batch",
          .presets = {"standard", "full", "cv"},
          .run = run_maxbatch};
}

Section maxseq_section() {
  return {.name = "maxseq",
          .title = "Longest sequence",
          .presets = {"standard", "full", "llm"},
          .run = run_maxseq};
}

}  // namespace gpuscope::bench
