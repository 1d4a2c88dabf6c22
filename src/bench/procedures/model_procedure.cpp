#include "bench/procedures/model_procedure.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "bench/checks/checked_run.hpp"
#include "bench/checks/snapshot.hpp"
#include "measure/tuning.hpp"

namespace gpuscope::bench {
namespace {

bool replays_graphs(const Session& session) { return session.on_gpu() && session.plan().compile; }

bool needs_choice(const Step& step) {
  return step.choice->kernels.size() > 1 && !step.choice->tuned;
}

void choose_kernel(const Session& session, const Step& step, double budget_s) {
  std::vector<measure::Work> candidates;
  candidates.reserve(step.choice->kernels.size());
  for (std::size_t index = 0; index < step.choice->kernels.size(); ++index) {
    candidates.emplace_back([&step, index] {
      step.choice->chosen = index;
      step.launch();
    });
  }
  // A model has dozens of operations, and a close call in one of them changes little.
  constexpr double kSampleMs = 0.15;
  step.choice->chosen = measure::choose_fastest(session.backend().timer(), candidates,
                                                measure::Gate::on, budget_s, kSampleMs);
  step.choice->tuned = true;
}

void launch_first_that_runs(const Step& step) {
  for (;; ++step.choice->chosen) {
    try {
      step.launch();
      return;
    } catch (const Unsupported&) {
      if (step.choice->chosen + 1 == step.choice->kernels.size()) {
        throw;
      }
    }
  }
}

}  // namespace

Load load_of(const Pass& pass) {
  Load total;
  for (const Step& step : pass) {
    if (const Load load = load_of(step.operation); load.operations > 0) {
      total.operations += load.operations;
      total.precision = load.precision;
    }
  }
  return total;
}

std::string implementations_of(const Pass& pass) {
  std::vector<std::string> names;
  for (const Step& step : pass) {
    if (std::ranges::count(names, step.kernel().implementation) == 0) {
      names.push_back(step.kernel().implementation);
    }
  }
  return fmt::format("{}", fmt::join(names, "; "));
}

ElementType model_type(const Session& session, ElementType on_gpu) {
  return session.on_gpu() ? on_gpu : ElementType::fp32;
}

std::string model_mode(const Session& session) {
  return replays_graphs(session) ? "graph" : "eager";
}

Metric items_per_s(std::string unit, std::int64_t items_per_call) {
  return {.unit = std::move(unit),
          .from_ms = [=](double ms) { return static_cast<double>(items_per_call) * 1e3 / ms; }};
}

void choose_kernels(const Session& session, const Pass& pass) {
  std::set<const Choice*> open;
  for (const Step& step : pass) {
    if (needs_choice(step)) {
      open.insert(step.choice.get());
    }
  }
  const double model_s = 2 * session.plan().preset.budget.tuning_s;
  const double each_s = model_s / static_cast<double>(std::max<std::size_t>(open.size(), 8));
  for (const Step& step : pass) {
    if (needs_choice(step) && !session.plan().deterministic) {
      choose_kernel(session, step, each_s);
    }
    if (!step.kernel().warning.empty()) {
      session.warn(step.kernel().warning);
    }
    step.launch();
  }
}

void choose_by_timing_pass(Backend& backend, const Pass& pass, const Pass& rewind, double each_s) {
  launch(rewind);
  std::ranges::for_each(pass, launch_first_that_runs);
  for (const Step& step : pass) {
    if (!needs_choice(step)) {
      continue;
    }
    std::vector<measure::Work> candidates;
    for (std::size_t index = 0; index < step.choice->kernels.size(); ++index) {
      try {
        candidates.push_back(backend.capture([&step, &rewind, &pass, index] {
          step.choice->chosen = index;
          launch(rewind);
          launch(pass);
        }));
      } catch (const Unsupported& refusal) {
        candidates.emplace_back([refusal] { throw Unsupported(refusal); });
      }
    }
    step.choice->chosen =
        measure::choose_fastest(backend.timer(), candidates, measure::Gate::off, each_s);
    step.choice->tuned = true;
  }
}

void choose_kernels_in_context(const Session& session, const Pass& pass, const Pass& rewind) {
  if (replays_graphs(session) && !session.plan().deterministic) {
    choose_by_timing_pass(session.backend(), pass, rewind, session.plan().preset.budget.tuning_s);
  }
  launch(rewind);
  choose_kernels(session, pass);
}

measure::Subject subject_for(const Session& session, const Pass& pass) {
  const measure::Work one_by_one = [&pass] { launch(pass); };
  if (!replays_graphs(session)) {
    return {.call = one_by_one, .gate = measure::Gate::off};
  }
  return {.call = session.backend().capture(one_by_one),
          .kernels_per_call = static_cast<int>(pass.size())};
}

void measure_inference(Session& session, Case& result, const Inference& inference,
                       const Procedure& procedure) {
  Backend& backend = session.backend();
  choose_kernels(session, inference.pass);
  result.implementation = implementations_of(inference.pass);
  Check layers = run_checked(backend, inference.pass, session.plan().seed);
  std::vector<Snapshot> snapshots;
  snapshots.reserve(inference.outputs.size());
  for (const Tensor& output : inference.outputs) {
    snapshots.emplace_back(backend, output, session.plan().seed);
  }
  const auto reset = [&] {
    for (const Tensor& output : inference.outputs) {
      backend.poison(output);
    }
  };
  const auto check = [&] {
    std::ranges::for_each(snapshots, &Snapshot::require_repeated);
    return layers;
  };
  measure_calls(session, result,
                {.subject = subject_for(session, inference.pass), .reset = reset, .check = check},
                procedure);
}

}  // namespace gpuscope::bench
