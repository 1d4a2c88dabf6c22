#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <variant>

#include "bench/backends/element.hpp"
#include "bench/backends/layers.hpp"
#include "bench/backends/tensor.hpp"
#include "measure/timer.hpp"

namespace gpuscope {

// The arithmetic of a matmul. All but fp64 accumulate in fp32.
enum class Precision : std::uint8_t { fp64, fp32, tf32, fp16, bf16, fp8 };

inline constexpr std::array kPrecisions{Precision::fp64, Precision::fp32, Precision::tf32,
                                        Precision::fp16, Precision::bf16, Precision::fp8};

std::string name_of(Precision precision);
ElementType input_type(Precision precision);
ElementType output_type(Precision precision);
// The one that computes in `type` itself.
Precision precision_of(ElementType type);

// What a backend can be asked to do. An operation has shapes but no addresses, so that one kernel
// can run over many sets of buffers. Matrices are row-major.
namespace op {

// out = in[0], in fp32.
struct Copy {
  std::int64_t count = 0;
  Space from = Space::device;
  Space to = Space::device;
  bool operator==(const Copy&) const = default;
};

// out += in[0], in fp32.
struct Add {
  std::int64_t count = 0;
  bool operator==(const Add&) const = default;
};

// out[0] = the sum of in[0], in fp32.
struct Sum {
  std::int64_t count = 0;
  bool operator==(const Sum&) const = default;
};

// out[m, n] = in[0][m, k] × in[1][k, n].
struct Gemm {
  Precision precision = Precision::fp32;
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  bool a_transposed = false;  // Stored as [k, m].
  bool b_transposed = false;  // Stored as [n, k].
  bool operator==(const Gemm&) const = default;
};

// out = GELU(LayerNorm(in[0]) * in[1] + in[2]) for each row, with GELU in its tanh form.
struct NormGelu {
  ElementType type = ElementType::fp16;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  bool operator==(const NormGelu&) const = default;
};

// out[0] += the number of 32-bit words in which in[0] and in[1] differ, in fp64. `bytes` is a
// multiple of 16.
struct CountDifferent {
  std::int64_t bytes = 0;
  bool operator==(const CountDifferent&) const = default;
};

// out = the sum of |in[0] − in[1]| · in[2] over int32 values whose differences fit that type. The
// products and the sum are int64, and the result takes two int32 elements, the low word first.
struct WeightedDistance {
  std::int64_t count = 0;
  bool operator==(const WeightedDistance&) const = default;
};

// out[0] += 1, in fp64: the least work whose every launch can still be counted.
struct Increment {
  bool operator==(const Increment&) const = default;
};

}  // namespace op

using Operation =
    std::variant<op::Copy, op::Add, op::Sum, op::Gemm, op::NormGelu, op::CountDifferent,
                 op::WeightedDistance, op::Increment, op::Linear, op::SumRows, op::Conv,
                 op::BatchNorm, op::BatchNormGradient, op::NormPool, op::NormPoolGradient,
                 op::AveragePool, op::AveragePoolGradient, op::CrossEntropy, op::Sgd, op::RowNorm,
                 op::LayerNormLinear, op::Attention, op::RotateAndCache, op::SwiGlu,
                 op::NormedLinear, op::Embedding, op::NextToken>;

struct Operands {
  static constexpr std::size_t kMoreOutputs = 3;
  static constexpr std::size_t kInputs = 7;
  void* out = nullptr;
  std::array<void*, kMoreOutputs> more_out{};
  std::array<const void*, kInputs> in{};
};

// How the warning begins when attention falls back.
inline constexpr const char* kSlowAttention = "attention ran on a slower kernel than the card has";

// And when the card runs our kernels without instructions that it has.
inline constexpr const char* kOlderCode = "this build's kernels are for a much older card";

// One way in which a backend carries out an operation. It must not outlive the backend.
struct Kernel {
  std::string implementation;
  std::function<void(const Operands&)> launch;
  measure::Gate gate = measure::Gate::on;
  bool emulated = false;  // The device lacks the type, and computes in fp32.
  AttentionMode attention_mode = AttentionMode::automatic;  // Which it is, for attention.
  std::string warning;  // Why it is slower than the device could be.
};

}  // namespace gpuscope
