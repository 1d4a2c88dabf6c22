#include "bench/backends/cpu/intrinsics.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

namespace gpuscope::cpu {
namespace {

using host_data::Range;

#ifdef __x86_64__

constexpr std::int64_t kLanes = 8;

[[gnu::target("f16c")]] void widen_vectors(const std::uint16_t* in, float* out, Range& range) {
  for (; range.begin + kLanes <= range.end; range.begin += kLanes) {
    const __m128i halves = _mm_loadu_si128(reinterpret_cast<const __m128i*>(in + range.begin));
    _mm256_storeu_ps(out + range.begin, _mm256_cvtph_ps(halves));
  }
}

[[gnu::target("f16c")]] void narrow_vectors(const float* in, std::uint16_t* out, Range& range) {
  for (; range.begin + kLanes <= range.end; range.begin += kLanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(out + range.begin),
                     _mm256_cvtps_ph(_mm256_loadu_ps(in + range.begin), _MM_FROUND_TO_NEAREST_INT));
  }
}

// An ordinary store reads its cache line first: a third transfer for every two that count.
// memcpy avoids that only above a threshold that a thread's part may not reach.
[[gnu::target("avx")]] void stream_vectors(float* out, const float* in, Range& range) {
  // The stores could change `range`, as far as the compiler knows.
  Range left = range;
  for (; left.begin + kLanes <= left.end; left.begin += kLanes) {
    _mm256_stream_ps(out + left.begin, _mm256_load_ps(in + left.begin));
  }
  _mm_sfence();
  range = left;
}

// The compiler takes three multiplications for each 64-bit product, where one will do: the even
// elements' first, then the odd ones'.
[[gnu::target("avx2")]] std::int64_t distance_of_vectors(const std::int32_t* a,
                                                         const std::int32_t* b,
                                                         const std::int32_t* weights,
                                                         Range& range) {
  __m256i sums = _mm256_setzero_si256();
  Range left = range;
  for (; left.begin + kLanes <= left.end; left.begin += kLanes) {
    const __m256i distance = _mm256_abs_epi32(
        _mm256_sub_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(a + left.begin)),
                         _mm256_loadu_si256(reinterpret_cast<const __m256i*>(b + left.begin))));
    const __m256i weight =
        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(weights + left.begin));
    sums += _mm256_mul_epi32(distance, weight) +
            _mm256_mul_epi32(_mm256_srli_epi64(distance, 32), _mm256_srli_epi64(weight, 32));
  }
  range = left;
  return sums[0] + sums[1] + sums[2] + sums[3];
}

Intrinsics supported_intrinsics() {
  return {.widen_fp16 = __builtin_cpu_supports("f16c") ? widen_vectors : nullptr,
          .narrow_fp16 = __builtin_cpu_supports("f16c") ? narrow_vectors : nullptr,
          .copy_past_the_cache = __builtin_cpu_supports("avx") ? stream_vectors : nullptr,
          .weighted_distance_avx2 = __builtin_cpu_supports("avx2") ? distance_of_vectors : nullptr};
}

#else

constexpr std::int64_t kLanes = 4;

void widen_vectors(const std::uint16_t* in, float* out, Range& range) {
  for (; range.begin + kLanes <= range.end; range.begin += kLanes) {
    vst1q_f32(out + range.begin, vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(in + range.begin))));
  }
}

void narrow_vectors(const float* in, std::uint16_t* out, Range& range) {
  for (; range.begin + kLanes <= range.end; range.begin += kLanes) {
    vst1_u16(out + range.begin, vreinterpret_u16_f16(vcvt_f16_f32(vld1q_f32(in + range.begin))));
  }
}

// Arm's cores notice a long run of stores by themselves, and then pass the cache by.
Intrinsics supported_intrinsics() {
  return {.widen_fp16 = widen_vectors, .narrow_fp16 = narrow_vectors};
}

#endif

}  // namespace

const Intrinsics& intrinsics() {
  static const Intrinsics kSupported = supported_intrinsics();
  return kSupported;
}

}  // namespace gpuscope::cpu
