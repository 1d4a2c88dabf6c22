#include <gmock/gmock.h>

#include <numeric>

#include "bench/backends/backend_test.hpp"
#include "bench/checks/checked_run.hpp"
#include "bench/models/llama.hpp"
#include "bench/models/resnet.hpp"
#include "bench/procedures/model_procedure.hpp"
#include "bench/workloads/reference.hpp"
#include "fakes/fake_gpu.hpp"

namespace gpuscope::bench {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr std::int64_t kThorough = 8;

bool is_for_hopper(const Kernel& kernel) { return kernel.implementation.ends_with("for Hopper"); }

class Models : public testing::BackendTest {
 public:
  bool on_gpu() const { return backend->device().gpu.has_value(); }

  std::vector<ElementType> types() const {
    if (!on_gpu()) {
      return {ElementType::fp32};
    }
    if (backend->device().gpu.value_or(GpuFacts{}).compute_capability < 80) {
      return {ElementType::fp16};
    }
    return {ElementType::fp16, ElementType::bf16};
  }

  // Odd sizes, so that windows, tiles and blocks end early.
  static ResNetShape small_resnet(ElementType type) {
    return {.type = type, .batch = 6, .image_size = 70, .width = 16, .classes = 24};
  }
  static LlamaShape small_llama(ElementType type) { return {type, 2, 512, 8, 2, 704, 1000}; }

  std::vector<double> read_all(const Tensor& tensor) const { return backend->read_all(tensor); }

  void expect_every_kernel_right(const Pass& pass) const {
    std::size_t most = 0;
    for (const Step& step : pass) {
      most = std::max(most, step.choice->kernels.size());
    }
    for (std::size_t kernel = 0; kernel < most; ++kernel) {
      for (const Step& step : pass) {
        step.choice->chosen = kernel % step.choice->kernels.size();
        EXPECT_NO_THROW(run_checked(*backend, {step}, 1, kernel == 0 ? kThorough : 1));
      }
    }
  }

  // One pass with every operation that there is.
  Pass every_operation(Network& network) const {
    const ElementType type = types().back();
    Pass all = build_resnet18(network, small_resnet(type)).whole_step();
    const Llama llama(network, small_llama(type));
    const Conversation conversation = llama.converse(2, 48);
    for (const Inference& inference :
         {build_encoder(network, {type, 2, 40, 1, 128, 2, 256}),
          build_small_cnn(network, {type, 2, 20}), llama.prefill(conversation, 40),
          llama.decode(conversation), llama.decode(llama.converse(1, 200))}) {
      all.insert(all.end(), inference.pass.begin(), inference.pass.end());
    }
    return all;
  }
};

// Short enough for compute-sanitizer: see scripts/sanitize-kernels.
TEST_P(Models, OurOwnKernelsAreRight) {
  if (!on_gpu()) {
    GTEST_SKIP() << "the CPU's are tested with oneDNN's";
  }
  const ElementType type = types().back();
  Network network(*backend, 1);
  Pass all = every_operation(network);
  for (const Pass& more :
       {build_convolution(network, {type, 3, 45, 3, 64, 7, 2}).pass,
        build_encoder(network, {ElementType::fp16, 1, 512, /*layers=*/1}).pass,
        build_attention(network, {type, AttentionMode::mem, 1, 2, 131, 128, true}).pass}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  int checked = 0;
  for (const Step& step : all) {
    step.choice->chosen = 0;
    // Random numbers stand in for a library's result, because the tools cannot follow its kernels.
    if (!step.kernel().implementation.starts_with("gpuscope")) {
      backend->fill(step.out.at(0), {.seed = 1});
    }
    for (std::size_t at = 0; const Kernel& kernel : step.choice->kernels) {
      step.choice->chosen = at++;
      if (kernel.implementation.starts_with("gpuscope")) {
        EXPECT_NO_THROW(run_checked(*backend, {step}, 1, 1));
        ++checked;
      }
    }
  }
  EXPECT_GT(checked, 0);
}

TEST_P(Models, OurKernelsThatFollowALibrarysAreRight) {
  const ElementType type = types().back();
  Network network(*backend, 1);
  const Inference attention =
      build_attention(network, {type, AttentionMode::math, 1, 2, 131, 64, false});
  EXPECT_NO_THROW(run_checked(*backend, attention.pass, 1, 1));
  EXPECT_NO_THROW(run_checked(*backend, build_small_cnn(network, {type, 2, 20}).pass, 1, 1));
}

TEST_P(Models, EveryLayerOfResNetIsRight) {
  for (const ElementType type : types()) {
    Network network(*backend, 1);
    expect_every_kernel_right(build_resnet18(network, small_resnet(type)).whole_step());
  }
}

TEST_P(Models, NormsWithNegativeScalesAreRight) {
  Network network(*backend, 1);
  const Training training = build_resnet18(network, small_resnet(types().back()));
  for (const auto& [name, tensor] : network.named()) {
    if (name.ends_with("bn1.weight")) {
      backend->fill(tensor, {.seed = 5});
    }
  }
  EXPECT_NO_THROW(run_checked(*backend, training.gradients, 1, kThorough));
}

TEST_P(Models, EveryLayerOfTheEncoderIsRight) {
  for (const ElementType type : types()) {
    Network network(*backend, 2);
    expect_every_kernel_right(build_encoder(network, {type, 3, 77, /*layers=*/2}).pass);
  }
}

TEST_P(Models, HopperHasOurKernelForEveryStepOfTheEncoderAndOtherCardsHaveALibrarys) {
  if (!on_gpu()) {
    GTEST_SKIP() << "the CPU has no such kernels";
  }
  const bool is_hopper = backend->device().gpu.value_or(GpuFacts{}).compute_capability == 90;
  Network network(*backend, 2);
  // It has more blocks than a card has processors.
  const Pass pass = build_encoder(network, {ElementType::fp16, 9, 1024, /*layers=*/1}).pass;
  for (const Step& step : pass) {
    const auto own = std::ranges::count_if(step.choice->kernels, is_for_hopper);
    EXPECT_EQ(own, is_hopper ? 1 : 0) << step.name;
    EXPECT_GT(std::ssize(step.choice->kernels), own) << step.name;
  }
  expect_every_kernel_right(pass);
}

// A race between a kernel's warps and its copies shows in only a few passes of a hundred.
TEST_P(Models, TheEncoderRepeatsItselfExactly) {
  if (!on_gpu()) {
    GTEST_SKIP() << "the CPU's kernels do not overlap";
  }
  Network network(*backend, 2);
  const Inference encoder = build_encoder(network, {ElementType::fp16, 8, 1024});
  const Tensor& output = encoder.outputs.at(0);
  const Tensor first = backend->allocate(output.type, output.count);
  const Tensor differences = network.state(ElementType::fp64, 1, Values::constant(0));
  network.add("keep", op::Copy{output.count / 2}, {first}, {output});
  const Pass keep = network.take_pass();
  network.add("compare", op::CountDifferent{output.bytes()}, {differences}, {output, first});
  const Pass compare = network.take_pass();
  for (const Step& step : encoder.pass) {
    const auto& kernels = step.choice->kernels;
    const auto own = std::ranges::find_if(kernels, is_for_hopper);
    step.choice->chosen =
        own == kernels.end() ? 0 : static_cast<std::size_t>(own - kernels.begin());
  }
  launch(encoder.pass);
  launch(keep);
  measure::repeated(backend->capture([&] {
    launch(encoder.pass);
    launch(compare);
  }),
                    2000)();
  EXPECT_EQ(read_all(differences).at(0), 0);
}

// Later keys then outweigh the first ones by more than fp16 can hold.
TEST_P(Models, TheEncodersAttentionIsRightForLargeScores) {
  Network network(*backend, 2);
  const Step attention = build_encoder(network, {types().front(), 2, 512, /*layers=*/1}).pass.at(1);
  backend->fill(attention.in.at(0), {.distribution = Distribution::normal, .seed = 1, .scale = 3});
  expect_every_kernel_right({attention});
}

TEST_P(Models, ALinearAfterANormIsRightForRowsThatAreNotCentred) {
  Network network(*backend, 2);
  const Pass pass = build_encoder(network, {types().front(), 1, 200, /*layers=*/1}).pass;
  backend->fill(network.named().at("input"), {.seed = 1, .scale = 300, .mean = 200});
  expect_every_kernel_right({pass.at(0)});
}

TEST_P(Models, TheStemsThreePassesAreRight) {
  // The last has more tiles than a card has blocks.
  for (const auto& [batch, size] : {std::pair{3, 7}, {3, 45}, {24, 130}}) {
    for (const ElementType type : types()) {
      Network network(*backend, 3);
      expect_every_kernel_right(build_convolution(network, {type, batch, size, 3, 64, 7, 2}).pass);
    }
  }
}

TEST_P(Models, StepsSideBySideGiveWhatTheyGiveInTurn) {
  Network network(*backend, 3);
  const Training training = build_resnet18(
      network, {.type = types().back(), .batch = on_gpu() ? 16 : 2, .image_size = 96});
  for (const Step& step : training.gradients) {
    step.launch();
  }
  const auto read_gradients = [&] {
    std::vector<std::vector<double>> all(training.each_gradient.size());
    std::ranges::transform(training.each_gradient, all.begin(),
                           [&](const Tensor& one) { return read_all(one); });
    return all;
  };
  const auto in_turn = read_gradients();
  EXPECT_EQ(in_turn.size(), 62);
  const measure::Work one_by_one = [&] { launch(training.gradients); };
  for (const measure::Work& work :
       {one_by_one, on_gpu() ? backend->capture(one_by_one) : one_by_one}) {
    network.reset();
    work();
    EXPECT_TRUE(read_gradients() == in_turn);
  }
}

TEST_P(Models, EveryKindOfAttentionIsRight) {
  using enum AttentionMode;
  for (const AttentionMode mode : {flash, mem, math}) {
    for (const auto& [tokens, head_dim, causal] :
         {std::tuple{1, 128, true}, {643, 128, true}, {643, 64, false}}) {
      SCOPED_TRACE(name_of(mode) + " at " + std::to_string(tokens));
      Network network(*backend, 4);
      try {
        const Pass pass =
            build_attention(network, {types().back(), mode, 2, 3, tokens, head_dim, causal}).pass;
        EXPECT_EQ(pass.at(0).kernel().attention_mode, mode);
        expect_every_kernel_right(pass);
      } catch (const Unsupported& error) {
        // cuDNN takes no sequence of one token, and a card without bf16 has no flash.
        EXPECT_TRUE(mode == flash && (tokens == 1 || types().back() != ElementType::bf16))
            << error.what();
      }
    }
  }
}

TEST_P(Models, EveryLayerOfPrefillAndDecodeIsRight) {
  LlamaShape wide_heads = small_llama(types().back());
  wide_heads.width = 1024;
  wide_heads.hidden = 2200;
  for (const auto& [shape, batch] : {std::pair{small_llama(types().front()), 3}, {wide_heads, 1}}) {
    Network network(*backend, 5);
    const Llama llama(network, shape);
    const Conversation conversation = llama.converse(batch, 200);
    expect_every_kernel_right(llama.prefill(conversation, 125).pass);
    expect_every_kernel_right(llama.decode(conversation).pass);
  }
}

// Each block then takes a sequence's keys in several steps, and writes the result itself.
TEST_P(Models, DecodingIsRightWhereTheSequencesFillTheCard) {
  Network network(*backend, 5);
  const Llama llama(network, small_llama(types().back()));
  const Conversation conversation = llama.converse(backend->device().processors + 1, 300);
  launch(llama.move_to(conversation, 250));
  expect_every_kernel_right(llama.decode(conversation).pass);
}

TEST_P(Models, DecodingAgreesWithAPrefillOfTheSameTokens) {
  Network network(*backend, 6);
  const ElementType type = types().front();
  const Llama llama(network, small_llama(type));
  const Conversation conversation = llama.converse(1, 70);
  const Inference prefill = llama.prefill(conversation, 66);
  const Tensor last_of_prompt = network.named().at("prompt").from(65);
  launch(prefill.pass);
  const std::vector<double> whole = read_all(prefill.outputs.at(0));

  backend->fill(conversation.last_tokens,
                {.scale = 0, .mean = static_cast<float>(read_all(last_of_prompt).at(0))});
  launch(llama.move_to(conversation, 65));
  const Inference decode = llama.decode(conversation);
  launch(decode.pass);
  EXPECT_LT(worst_error(read_all(decode.outputs.at(0)), whole), 4 * tolerance_of(type));
}

TEST_P(Models, ACnnInPartsIsTheSameAsAWhole) {
  const auto outputs = [&](std::int64_t most_elements, std::size_t steps) {
    Network network(*backend, 7);
    const Inference cnn = build_small_cnn(network, {types().front(), 5, 20, most_elements});
    EXPECT_EQ(cnn.pass.size(), steps);
    expect_every_kernel_right(cnn.pass);
    return read_all(cnn.outputs.at(0));
  };
  EXPECT_LT(worst_error(outputs(std::int64_t{2} * 20 * 20 * 32, 13), outputs(1'000'000, 5)),
            tolerance_of(types().front()));
}

TEST_P(Models, ResNetOverfitsASmallBatch) {
  for (const ElementType type : types()) {
    Network network(*backend, 8);
    ResNetShape shape = small_resnet(type);
    shape.rate = 0.01F;
    const Training training = build_resnet18(network, shape);
    const Pass step = training.whole_step();
    const measure::Work one_by_one = [&] { launch(step); };
    one_by_one();
    const double first = read_all(training.loss).at(0);
    EXPECT_GT(first, 2);
    measure::repeated(on_gpu() ? backend->capture(one_by_one) : one_by_one, 40)();
    EXPECT_LT(read_all(training.loss).at(0), 0.02);

    network.reset();
    one_by_one();
    EXPECT_EQ(read_all(training.loss).at(0), first);
  }
}

TEST_P(Models, TheCheckNamesAnyStepThatDoesNothing) {
  Network network(*backend, 9);
  for (const Step& step : every_operation(network)) {
    Step idle = step;
    idle.choice = std::make_shared<Choice>(Choice{.kernels = {{.launch = [](const Operands&) {}}}});
    EXPECT_THAT([&] { run_checked(*backend, {idle}, 1); },
                ThrowsMessage<WrongResult>(HasSubstr("in " + step.name)));
    step.launch();
  }
}

TEST_P(Models, AModelFreesAllThatItTook) {
  {
    Network network(*backend, 10);
    launch(every_operation(network));
  }
  backend->reset_peak_memory();
  EXPECT_EQ(backend->peak_memory().allocated_bytes, 0);
}

TEST_P(Models, LayersShareTheirTemporaries) {
  const auto bytes_for = [&](std::int64_t layers) {
    Network network(*backend, 11);
    backend->reset_peak_memory();
    build_encoder(network, {types().front(), 1, 4096, layers, 64, 1, 64});
    return backend->peak_memory().allocated_bytes;
  };
  // One activation of 4096 × 64 outweighs the weights of four more layers.
  EXPECT_LT(bytes_for(6) - bytes_for(2), std::int64_t{4096} * 64 * bytes_of(types().front()));
}

INSTANTIATE_TEST_SUITE_P(On, Models, ::testing::Values("cpu", "cuda"), Models::device_name);

// These change numbers in place, which the host can do only on the CPU.
class CpuModels : public Models {
 public:
  static std::span<float> floats(const Tensor& tensor) {
    return {static_cast<float*>(tensor.storage.get()), static_cast<std::size_t>(tensor.count)};
  }
};

TEST_P(CpuModels, TheCheckCatchesEachOutputThatIsOnePercentOff) {
  Network network(*backend, 12);
  for (const Step& step : every_operation(network)) {
    for (const Tensor& output : step.out) {
      const bool is_scratch = std::holds_alternative<op::LayerNormLinear>(step.operation) &&
                              &output == &step.out.back();
      if (output.count == 0 || is_scratch) {
        continue;
      }
      std::vector<std::vector<float>> before;
      before.reserve(step.out.size());
      for (const Tensor& each : step.out) {
        before.emplace_back(floats(each).begin(), floats(each).end());
      }
      Step faulty = step;
      faulty.choice = std::make_shared<Choice>(Choice{.kernels = {{.launch = [&](const Operands&) {
                                                        step.launch();
                                                        for (float& value : floats(output)) {
                                                          value = value * 1.01F + 1e-6F;
                                                        }
                                                      }}}});
      EXPECT_THROW(run_checked(*backend, {faulty}, 1), WrongResult) << step.name;
      for (std::size_t index = 0; index < before.size(); ++index) {
        std::ranges::copy(before[index], floats(step.out[index]).begin());
      }
    }
    step.launch();
  }
}

TEST_P(CpuModels, EveryGradientAgreesWithFiniteDifferences) {
  Network network(*backend, 13);
  const Training training =
      build_resnet18(network, {.batch = 4, .image_size = 40, .width = 8, .classes = 8});
  int checked = 0;
  for (const auto& [name, weights] : network.named()) {
    if (!network.named().contains(name + ".grad")) {
      continue;
    }
    network.reset();
    launch(training.gradients);
    const std::vector<double> gradient = read_all(network.named().at(name + ".grad"));
    const std::vector<double> start = read_all(weights);
    const double norm =
        std::sqrt(std::inner_product(gradient.begin(), gradient.end(), gradient.begin(), 0.0));
    // Partly along the gradient, for a slope that fp32 can resolve, and partly at random, where a
    // term that is missing would show.
    std::vector<double> direction;
    direction.reserve(gradient.size());
    for (const double part : gradient) {
      direction.push_back(part / norm + random_value({.seed = 1}, std::ssize(direction)) /
                                            std::sqrt(static_cast<double>(gradient.size())));
    }
    const auto loss_at = [&, values = floats(weights)](double distance) {
      for (std::size_t i = 0; i < start.size(); ++i) {
        values[i] = static_cast<float>(start[i] + distance * direction[i]);
      }
      launch(training.gradients);
      return read_all(training.loss).at(0);
    };
    // A long step may cross one of ReLU's kinks, and a short one drowns in rounding. A wrong
    // gradient is wrong at every length.
    const double slope =
        std::inner_product(gradient.begin(), gradient.end(), direction.begin(), 0.0);
    double error = norm;
    for (const double change : {1e-3, 3e-4, 1e-4, 3e-5}) {
      const double distance = change / norm;
      error = std::min(error,
                       std::abs((loss_at(distance) - loss_at(-distance)) / (2 * distance) - slope));
    }
    EXPECT_LT(error, 0.02 * norm) << name;
    ++checked;
  }
  EXPECT_EQ(checked, 62);
}

INSTANTIATE_TEST_SUITE_P(On, CpuModels, ::testing::Values("cpu"), Models::device_name);

TEST(ChoiceInContext, PassesOverKernelsThatRefuseToRun) {
  testing::FakeGpu card;
  const Kernel refusing{.launch = [](const Operands&) { throw Unsupported("not here"); }};
  const Kernel working{.launch = [](const Operands&) {}};
  const auto step_with = [&](std::vector<Kernel> kernels) {
    return Step{.out = {Tensor{}}, .choice = std::make_shared<Choice>(Choice{std::move(kernels)})};
  };
  const Pass pass{step_with({refusing, working, refusing}),
                  step_with({refusing, refusing, working})};
  choose_by_timing_pass(card, pass, {}, 1);
  EXPECT_EQ(pass.at(0).choice->chosen, 1);
  EXPECT_EQ(pass.at(1).choice->chosen, 2);
  EXPECT_THROW(choose_by_timing_pass(card, {step_with({refusing, refusing})}, {}, 1), Unsupported);
}

TEST(Implementations, NameEachChosenKernelOnce) {
  const auto step_with = [](std::size_t chosen) {
    return Step{.choice = std::make_shared<Choice>(Choice{
                    .kernels = {{.implementation = "ours"}, {.implementation = "a library's"}},
                    .chosen = chosen})};
  };
  EXPECT_EQ(implementations_of({step_with(1), step_with(0), step_with(1)}), "a library's; ours");
}

TEST(SideLane, NoStepTouchesTheMemoryOfOneThatRunsBesideIt) {
  testing::FakeGpu card;
  Network network(card, 1);
  const Pass pass = build_resnet18(network, Models::small_resnet(ElementType::fp32)).whole_step();
  const auto overlap = [](const std::vector<Tensor>& some, const std::vector<Tensor>& others) {
    return std::ranges::any_of(some, [&](const Tensor& a) {
      return std::ranges::any_of(others, [&](const Tensor& b) {
        return a.data() < b.data() + b.bytes() && b.data() < a.data() + a.bytes();
      });
    });
  };
  int pairs = 0;
  for (std::size_t index = 0; index < pass.size(); ++index) {
    const Step& aside = pass[index];
    for (const Step& other : std::span(pass).subspan(index + 1, aside.beside)) {
      EXPECT_FALSE(overlap(aside.in, other.out) || overlap(aside.out, other.in) ||
                   overlap(aside.out, other.out))
          << aside.name << " and " << other.name;
      ++pairs;
    }
  }
  EXPECT_GE(pairs, 19);
}

TEST(ModelSizes, AreThoseOfTheRealOnes) {
  EXPECT_EQ(kLlama8B.parameters(), 8'030'261'248);
  EXPECT_EQ(kLlama1B.parameters(), 1'235'814'400);

  const auto cpu = open_device(parse_device("cpu")).backend;
  Network network(*cpu, 1);
  build_resnet18(network, {.batch = 2, .image_size = 32});
  std::int64_t parameters = 0;
  for (const auto& [name, tensor] : network.named()) {
    parameters += name.ends_with(".grad") ? tensor.count : 0;
  }
  EXPECT_EQ(parameters, 11'689'512);
}

}  // namespace
}  // namespace gpuscope::bench
