// Usage: model_dump DEVICE MODEL FOLDER
// Runs one of the benchmark's models, and writes each of its named tensors to FOLDER/<name> as raw
// fp32, for agree.py. It prints the type that the model ran in.
#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "base/errors.hpp"
#include "base/os/files.hpp"
#include "bench/backends/selection.hpp"
#include "bench/models/llama.hpp"
#include "bench/models/resnet.hpp"

namespace gpuscope::bench {
namespace {

struct Dump {
  Network* network;
  std::filesystem::path folder;

  bool on_gpu() const { return network->backend().device().gpu.has_value(); }

  ElementType choose_type(ElementType on_a_gpu) const {
    const ElementType type = on_gpu() ? on_a_gpu : ElementType::fp32;
    std::cout << name_of(type) << '\n';
    return type;
  }

  void write(const std::string& name, const Tensor& tensor) const {
    const std::vector<double> wide = network->backend().read_all(tensor);
    const std::vector<float> values(wide.begin(), wide.end());
    os::replace_file(folder / name,
                     {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
  }

  void write_all(const std::string& suffix = "") const {
    for (const auto& [name, tensor] : network->named()) {
      if (suffix.empty() || !name.ends_with(".grad")) {
        write(name + suffix, tensor);
      }
    }
  }
};

void dump_resnet(const Dump& dump) {
  const Training training =
      build_resnet18(*dump.network, {.type = dump.choose_type(ElementType::bf16),
                                     .batch = dump.on_gpu() ? 32 : 4,
                                     .image_size = dump.on_gpu() ? 224 : 112});
  for (const Step& step : training.gradients) {
    step.launch();
    // The backward pass will use their memory again.
    if (const auto* norm = std::get_if<op::BatchNorm>(&step.operation);
        norm != nullptr && norm->relu) {
      dump.write(step.name + ".relu", step.out.at(0));
    } else if (std::holds_alternative<op::NormPool>(step.operation)) {
      dump.write("maxpool", step.out.at(0));
      dump.write("maxpool.places", step.out.at(3).slice(0, step.out.at(0).count));
    }
  }
  dump.write_all();
  // Twice, so that the momentum shows.
  launch(training.update);
  launch(training.update);
  dump.write_all(".updated");
}

void dump_llama(const Dump& dump) {
  constexpr std::int64_t kPrompt = 128;
  constexpr int kDecodeSteps = 3;
  const Llama llama(*dump.network,
                    {dump.choose_type(ElementType::bf16), 2, 1024, 8, 2, 2816, 4096});
  const Conversation conversation = llama.converse(1, kPrompt + kDecodeSteps);
  const Inference prefill = llama.prefill(conversation, kPrompt);
  const Inference decode = llama.decode(conversation);
  for (int step = 0; step <= kDecodeSteps; ++step) {
    const Inference& inference = step == 0 ? prefill : decode;
    launch(inference.pass);
    dump.write(fmt::format("logits.{}", step), inference.outputs.at(0));
    dump.write(fmt::format("token.{}", step), conversation.last_tokens);
  }
  dump.write_all();
}

Inference build_inference(const Dump& dump, const std::string& model) {
  Network& network = *dump.network;
  if (model == "encoder") {
    Inference encoder = build_encoder(network, {dump.choose_type(ElementType::fp16),
                                                dump.on_gpu() ? 8 : 2, dump.on_gpu() ? 1024 : 256});
    // Timing chooses these where they run, though one is not its operation's first.
    for (const Step& step : encoder.pass) {
      for (std::size_t at = 0; at < step.choice->kernels.size(); ++at) {
        if (step.choice->kernels[at].implementation.ends_with("for Hopper")) {
          step.choice->chosen = at;
        }
      }
    }
    return encoder;
  }
  if (model == "conv") {
    return build_convolution(network, {dump.choose_type(ElementType::fp16), 4, 224, 3, 64, 7, 2});
  }
  if (model == "small_cnn") {
    return build_small_cnn(network, {dump.choose_type(ElementType::fp16), 8, 64});
  }
  for (const AttentionMode mode : {AttentionMode::flash, AttentionMode::mem, AttentionMode::math}) {
    if (model == name_of(mode)) {
      return build_attention(network,
                             {dump.choose_type(ElementType::bf16), mode, 2, 4, 1000, 128, true});
    }
  }
  throw UsageError(fmt::format("there is no model {:?}", model));
}

void dump_model(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) {
    throw UsageError("give DEVICE MODEL FOLDER");
  }
  const auto backend = open_device(parse_device(arguments[0])).backend;
  Network network(*backend, 1);
  const Dump dump{&network, arguments[2]};
  const std::string& model = arguments[1];
  if (model == "resnet") {
    dump_resnet(dump);
  } else if (model == "llama") {
    dump_llama(dump);
  } else {
    const Inference inference = build_inference(dump, model);
    launch(inference.pass);
    dump.write_all();
  }
}

}  // namespace
}  // namespace gpuscope::bench

int main(int argc, char** argv) {
  // agree.py lists a model that the device lacks, and fails on any other error.
  constexpr int kExitUnsupported = 3;
  try {
    gpuscope::bench::dump_model({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return dynamic_cast<const gpuscope::Unsupported*>(&error) == nullptr ? 1 : kExitUnsupported;
  }
}
