// Many small launches from one line, where one batched call would do.

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "analysis/remedies/function_time.hpp"
#include "analysis/remedies/general.hpp"
#include "analysis/remedies/idioms.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

// In an average step, of the operations that have the same operator and the same stack. The layers
// of a model have different stacks, as their modules are in them.
struct Repetitions {
  double calls = 0;
  double launches = 0;
  std::set<const void*> shapes;
};

using RepetitionKey = std::tuple<trace::FrameId, std::string_view, std::string_view>;

RepetitionKey repetition_key(const Operation& operation) {
  return {operation.site.stack, operation.name, operation.path};
}

std::map<RepetitionKey, Repetitions> count_repetitions(const DeviceAnalysis& analysis) {
  const Operators& operators = analysis.run->operators;
  std::vector<std::pair<double, double>> counts(operators.all().size());
  for (const Index at : analysis.steady_activities()) {
    counts[operators.label(at).operation].first += operators.label(at).starts_a_call ? 1 : 0;
    counts[operators.label(at).operation].second += 1;
  }
  std::map<RepetitionKey, Repetitions> repetitions;
  const double steps = analysis.steps();
  for (std::size_t id = 0; id < counts.size(); ++id) {
    if (const Operation& operation = operators.all()[id]; counts[id].second > 0) {
      Repetitions& own = repetitions[repetition_key(operation)];
      own.calls += counts[id].first / steps;
      own.launches += counts[id].second / steps;
      own.shapes.insert(operation.inputs.tensor(0).value_or(Tensor{}).sizes.data());
    }
  }
  return repetitions;
}

std::string batched_form(const FunctionTime& loop, bool shapes_differ) {
  const auto is_in = [&](std::initializer_list<std::string_view> parts) {
    return loop.any(
        [&](const Operation& operation) { return operation.site.passes_through(parts); });
  };
  if (loop.any(&Operation::is_in_fusable_optimizer)) {
    return "Build the optimizer with fused=True or foreach=True, and give it few parameter groups";
  }
  if (is_in({"): _single_tensor_"}) && !is_in({"torch/optim/_muon.py"})) {
    return "Build the optimizer with foreach=True, and give it few parameter groups";
  }
  if (is_in({"torch/autograd/functional.py"}) ||
      !loop.any([](const Operation& operation) { return !operation.is_backward; })) {
    return "Take all the gradients in one backward pass: with torch.func.jacrev or vmap, "
           "vectorize=True, is_grads_batched=True, or one backward() of the summed losses";
  }
  if (loop.calls("lstm gru rnn_tanh rnn_relu")) {
    return loop.any(
               [](const Operation& operation) { return operation.kind == OperatorKind::recurrent; })
               ? "Give the RNN the whole sequence, and the whole batch, in one call"
               : "cuDNN does not run this RNN, so PyTorch steps through time: leave "
                 "torch.backends.cudnn.enabled on, and run it in fp16 or float32";
  }
  if (loop.calls("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")) {
    return "Give the whole sequence to nn.LSTM, nn.GRU or nn.RNN in one call, "
           "in place of stepping through time in Python";
  }
  if (loop.any([](const Operation& operation) { return operation.name == "torchvision::nms"; })) {
    return "Call torchvision.ops.batched_nms once, in place of nms for each class";
  }
  if (loop.calls("to item") && !loop.any([](const Operation& operation) {
        return operation.kind != OperatorKind::copy &&
               operation.name != "aten::_local_scalar_dense";
      })) {
    return "Stack the values first, and copy or read them all at once";
  }
  if (loop.any([](const Operation& operation) { return multiplies(operation.kind); })) {
    return shapes_differ ? "Batch the loop: stack the tensors of equal shape, or pad them to one, "
                           "and run it once with torch.bmm, a grouped matmul or torch.vmap"
                         : "Batch the loop: stack its tensors and run it once, with torch.bmm, a "
                           "grouped convolution or torch.vmap; if each pass needs the last, "
                           "move what does not out of it";
  }
  if (loop.calls("nonzero where masked_select index index_put")) {
    return "Do all passes at once, with one index, gather, index_add_, scatter_reduce or bincount "
           "over a tensor of indices, or with a padded tensor and a mask";
  }
  if (!loop.any([](const Operation& operation) { return operation.name != "aten::fill_"; })) {
    return "Fill all the slices at once: compare torch.arange with a tensor of their bounds, and "
           "give that mask to masked_fill_; for whole tensors, call torch._foreach_zero_";
  }
  if (shapes_differ) {
    return loop.calls("norm linalg_vector_norm isnan isinf isfinite sum")
               ? "Give the whole list to torch._foreach_norm or torch.nn.utils.get_total_norm, and "
                 "to the other torch._foreach_ functions"
               : "Give the whole lists to one of the torch._foreach_ functions, such as "
                 "torch._foreach_lerp_ for a moving average, or _foreach_add_, _foreach_mul_ and "
                 "_foreach_copy_";
  }
  return "Do all passes at once on the whole tensor: by broadcasting, by cumsum or cumprod for a "
         "running value, by unfold for windows, or by the "
         "torch._foreach_ functions for a list";
}

}  // namespace

std::optional<Idiom> find_python_loop(const DeviceAnalysis& analysis, Cause cause) {
  constexpr double kFewestPasses = 8;
  constexpr double kFewestLaunchesOfALoop = 64;
  constexpr double kLeastOfTheCause = 0.35;
  const Operators& operators = analysis.run->operators;
  // XLA's compiler takes a loop over the weights as it is, once the step is jitted.
  const Framework framework = analysis.run->framework;
  if (!analysis.steady.step || framework == Framework::jax || framework == Framework::tensorflow) {
    return std::nullopt;
  }
  std::map<RepetitionKey, Repetitions> repetitions = count_repetitions(analysis);
  const FunctionTime all(operators, time_by_operation(analysis, slices_of(analysis, cause)));
  const auto is_most = [&](const FunctionTime& some) {
    return static_cast<double>(some.total_ns()) >
           kLeastOfTheCause * static_cast<double>(all.total_ns());
  };
  const auto most_of = [&](const FunctionTime& some, const auto& figure) {
    double most = 0;
    for (const auto& [id, time_ns] : some.times_ns()) {
      most = std::max(most, figure(repetitions[repetition_key(operators.all()[id])]));
    }
    return most;
  };
  const auto launches_of_a_call = [](const Repetitions& own) {
    return own.launches / std::max(1.0, own.calls);
  };
  if (const FunctionTime within = all.only([&](const Operation& one) {
        return !one.name.empty() &&
               launches_of_a_call(repetitions[repetition_key(one)]) >= kFewestLaunchesOfALoop &&
               cheaper_form_of(one);
      });
      is_most(within)) {
    const Operation& operation = operators.all()[within.times_ns().begin()->first];
    return Idiom{
        within.blame(),
        fmt::format(
            "one call of {} makes {:.0f} launches, as it works through its matrices one at a time",
            operation.called, most_of(within, launches_of_a_call)),
        cheaper_form_of(operation).value_or("")};
  }
  // Without modules in the stacks, the layers of a model would pass for a loop.
  const FunctionTime repeated = all.only([&](const Operation& one) {
    return one.site.where && !one.site.where->line_starts_function && !one.name.empty() &&
           !one.site.passes_through({"transformers/generation/"}) &&
           repetitions[repetition_key(one)].calls >= kFewestPasses;
  });
  if (!is_most(repeated)) {
    return std::nullopt;
  }
  const FunctionTime loop = repeated.of_heaviest_function();
  const double shapes =
      most_of(loop, [](const Repetitions& own) { return static_cast<double>(own.shapes.size()); });
  return Idiom{loop.blame(),
               fmt::format("a Python loop launches the same operators again and again, one of them "
                           "{:.0f} times a step",
                           most_of(loop, [](const Repetitions& own) { return own.calls; })),
               batched_form(loop, shapes > 2)};
}

}  // namespace gpuscope::analysis
