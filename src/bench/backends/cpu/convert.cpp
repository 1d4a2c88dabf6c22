#include "bench/backends/cpu/convert.hpp"

#include <bit>

#include "bench/backends/cpu/intrinsics.hpp"
#include "bench/backends/cpu/parallel.hpp"
#include "bench/backends/vectorized.hpp"

namespace gpuscope::cpu {
namespace {

using host_data::Range;

GPUSCOPE_VECTORIZED void widen_bf16(const std::uint16_t* in, float* out, Range range) {
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    out[i] = std::bit_cast<float>(std::uint32_t{in[i]} << 16U);
  }
}

// Rounds to nearest, ties to even. The quiet NaNs that arithmetic makes stay NaNs.
GPUSCOPE_VECTORIZED void narrow_bf16(const float* in, std::uint16_t* out, Range range) {
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    const auto bits = std::bit_cast<std::uint32_t>(in[i]);
    out[i] = static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
  }
}

void widen_fp16(const std::uint16_t* in, float* out, Range range) {
  if (const auto vectors = intrinsics().widen_fp16) {
    vectors(in, out, range);
  }
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    out[i] =
        static_cast<float>(decode(ElementType::fp16, reinterpret_cast<const std::byte*>(in + i)));
  }
}

void narrow_fp16(const float* in, std::uint16_t* out, Range range) {
  if (const auto vectors = intrinsics().narrow_fp16) {
    vectors(in, out, range);
  }
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    encode(ElementType::fp16, in[i], reinterpret_cast<std::byte*>(out + i));
  }
}

}  // namespace

void widen(ElementType from, const void* in, float* out, std::int64_t count) {
  const auto convert = from == ElementType::bf16 ? widen_bf16 : widen_fp16;
  for_each_part(count,
                [&](Range range) { convert(static_cast<const std::uint16_t*>(in), out, range); });
}

void narrow(ElementType to, const float* in, void* out, std::int64_t count) {
  const auto convert = to == ElementType::bf16 ? narrow_bf16 : narrow_fp16;
  for_each_part(count, [&](Range range) { convert(in, static_cast<std::uint16_t*>(out), range); });
}

}  // namespace gpuscope::cpu
