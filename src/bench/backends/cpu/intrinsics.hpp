#pragma once

#include <cstdint>

#include "bench/backends/host_data.hpp"

namespace gpuscope::cpu {

// Loops in one processor's own instructions; null where this one lacks them. Each does the whole
// vectors at the start of `range`, and takes them off it.
struct Intrinsics {
  void (*widen_fp16)(const std::uint16_t* in, float* out, host_data::Range& range) = nullptr;
  void (*narrow_fp16)(const float* in, std::uint16_t* out, host_data::Range& range) = nullptr;
  void (*copy_past_the_cache)(float* out, const float* in, host_data::Range& range) = nullptr;
  std::int64_t (*weighted_distance_avx2)(const std::int32_t* a, const std::int32_t* b,
                                         const std::int32_t* weights,
                                         host_data::Range& range) = nullptr;
};

const Intrinsics& intrinsics();

}  // namespace gpuscope::cpu
