#include "bench/sections.hpp"

namespace gpuscope::bench {

const std::vector<Section>& all_sections() {
  static const std::vector<Section> kSections{
      {"bandwidth", "Memory bandwidth", run_bandwidth},
      {"pcie", "Host transfers", run_pcie},
      {"gemm", "Matrix multiply", run_gemm},
      {"rect", "Rectangular matrix multiply, fp16", run_rect},
      {"activations", "Activations", run_activations},
      {"jitter", "Jitter", run_jitter},
      {"overlap", "Overlap", run_overlap},
      {"accuracy", "Error against true fp32", run_accuracy},
      {"conv", "Convolutions", run_conv},
      {"train", "ResNet-18 training", run_train},
      {"transformer", "Encoder", run_transformer},
      {"sdp", "Attention", run_sdp},
      {"maxbatch", "Largest batch", run_maxbatch},
      {"maxseq", "Longest sequence", run_maxseq},
      {"llm", "Language model", run_llm},
      {"launch", "Launch latency", run_launch},
      {"cpu", "CPU threads and precision", run_cpu},
      {"crossover", "CPU against GPU", run_crossover},
      {"together", "Alone and all at once", run_together, true},
      {"interconnect", "Between devices", run_interconnect, true},
  };
  return kSections;
}

Section burn_section() { return {"burn", "Burn", run_burn, true}; }

}  // namespace gpuscope::bench
