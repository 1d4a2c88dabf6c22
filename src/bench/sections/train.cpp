#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "bench/checks/checked_run.hpp"
#include "bench/checks/snapshot.hpp"
#include "bench/keys.hpp"
#include "bench/models/resnet.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/sections.hpp"
#include "bench/workloads/reference.hpp"

namespace gpuscope::bench {
namespace {

struct Losses {
  double first = 0;
  double last = 0;
};

Losses measure_training(Session& session, Case& result, const ResNetShape& shape,
                        Priority priority) {
  Backend& backend = session.backend();
  Network network(backend, session.plan().seed);
  const Training training = build_resnet18(network, shape);
  const Pass step = training.whole_step();
  const auto loss = [&] { return backend.read_all(training.loss).at(0); };

  choose_kernels(session, step);
  result.implementation = implementations_of(step);
  network.reset();
  Check layers = run_checked(backend, step, session.plan().seed);
  Losses losses{.first = loss()};
  std::vector<Snapshot> gradients;
  gradients.reserve(training.each_gradient.size());
  for (const Tensor& tensor : training.each_gradient) {
    gradients.emplace_back(backend, tensor, session.plan().seed);
  }
  const measure::Subject subject = subject_for(session, step);
  // A step's loss is that of the weights before its update, so one untimed step goes first. It
  // also shows that the step as it is timed, with kernels side by side, is the one that was
  // checked.
  const auto reset = [&] {
    network.reset();
    subject.call();
    std::ranges::for_each(gradients, &Snapshot::require_repeated);
    backend.poison(training.loss);
  };
  const auto check = [&] {
    losses.last = loss();
    if (!std::isfinite(losses.last) || losses.last >= losses.first) {
      throw WrongResult(fmt::format("the loss went from {:.4g} to {:.4g} instead of falling; {}",
                                    losses.first, losses.last, kWrongResultAdvice));
    }
    return layers;
  };
  measure_calls(session, result, {.subject = subject, .reset = reset, .check = check},
                {.metric = with_load(items_per_s("img/s", shape.batch), load_of(step)),
                 .iterations = IterationClass::heavy,
                 .energy = {.priority = priority}});
  result.note = fmt::format("{} ms a step", format_significant(summary_of(result).median_ms));
  return losses;
}

void run_train(Session& session) {
  const bool has_bf16 =
      session.backend().device().gpu.value_or(GpuFacts{}).compute_capability >= 80;
  ResNetShape shape{.type = model_type(session, has_bf16 ? ElementType::bf16 : ElementType::fp16),
                    .image_size = session.on_gpu() ? 224 : 112};
  session.publish("/train_cnn", {{"mode", Key::Value(model_mode(session))},
                                 {"dtype", Key::Value(name_of(shape.type))},
                                 {"img_size", Key::Value(shape.image_size)}});
  for (int index = 0; index < 3; ++index) {
    shape.batch = std::int64_t{session.on_gpu() ? 32 : 4} << index;
    Losses losses;
    const Case result = session.attempt(
        {fmt::format("batch_{}", shape.batch), fmt::format("Batch {}", shape.batch)},
        [&](Case& one) {
          one.workload = fmt::format("{}² in {}", shape.image_size, name_of(shape.type));
          one.revision = session.on_gpu() ? std::optional(1) : std::nullopt;
          losses =
              measure_training(session, one, shape, index == 2 ? Priority::main : Priority::other);
        });
    session.publish(result, fmt::format("/train_cnn/per_batch/{}", index),
                    {{"batch", Key::Value(shape.batch)},
                     value_key("imgs_per_s", result),
                     ms_key("ms_per_step", result),
                     key("first_loss", result, losses.first),
                     key("last_loss", result, losses.last),
                     oom_key(result),
                     power_key("power", result),
                     memory_key("memory", result)});
  }
}

}  // namespace

Section train_section() {
  return {.name = "train",
          .title = "ResNet-18 training",
          .presets = {"standard", "full", "cv"},
          .run = run_train};
}

}  // namespace gpuscope::bench
