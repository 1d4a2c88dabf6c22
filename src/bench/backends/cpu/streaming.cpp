#include <array>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/errors.hpp"
#include "bench/backends/cpu/intrinsics.hpp"
#include "bench/backends/cpu/kernels.hpp"
#include "bench/backends/cpu/parallel.hpp"
#include "bench/backends/vectorized.hpp"

namespace gpuscope::cpu {
namespace {

using host_data::Range;

void copy_with_memcpy(float* out, const float* in, Range range) {
  std::memcpy(out + range.begin, in + range.begin,
              static_cast<std::size_t>(range.end - range.begin) * sizeof(float));
}

void copy_past_the_cache(float* out, const float* in, Range range) {
  intrinsics().copy_past_the_cache(out, in, range);
  copy_with_memcpy(out, in, range);
}

GPUSCOPE_VECTORIZED void add_part(float* out, const float* in, Range range) {
#pragma omp simd
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    out[i] += in[i];
  }
}

GPUSCOPE_VECTORIZED double sum_part(const float* in, Range range) {
  // Enough separate sums to hide the adder's latency, emptied often enough to keep fp32 accurate.
  constexpr std::int64_t kPartialSums = 64;
  constexpr std::int64_t kBlock = kPartialSums * 256;
  double total = 0;
  for (; range.begin + kBlock <= range.end; range.begin += kBlock) {
    std::array<float, kPartialSums> sums{};
    for (const float* row = in + range.begin; row < in + range.begin + kBlock;
         row += kPartialSums) {
#pragma omp simd
      for (std::size_t lane = 0; lane < kPartialSums; ++lane) {
        sums[lane] += row[lane];
      }
    }
    total = std::accumulate(sums.begin(), sums.end(), total);
  }
  return std::accumulate(in + range.begin, in + range.end, total);
}

GPUSCOPE_VECTORIZED std::int64_t distance_part(const std::int32_t* a, const std::int32_t* b,
                                               const std::int32_t* weights, Range range) {
  std::int64_t total = 0;
  for (std::int64_t i = range.begin; i < range.end; ++i) {
    total += static_cast<std::int64_t>(std::abs(a[i] - b[i])) * weights[i];
  }
  return total;
}

std::int64_t distance_part_avx2(const std::int32_t* a, const std::int32_t* b,
                                const std::int32_t* weights, Range range) {
  const std::int64_t of_vectors = intrinsics().weighted_distance_avx2(a, b, weights, range);
  return of_vectors + distance_part(a, b, weights, range);
}

Kernel distance_kernel(std::string name, std::int64_t count,
                       std::int64_t (*part)(const std::int32_t*, const std::int32_t*,
                                            const std::int32_t*, Range)) {
  return {.implementation = std::move(name), .launch = [count, part](const Operands& operands) {
            const auto sum = [&](Range range) {
              return part(static_cast<const std::int32_t*>(operands.in[0]),
                          static_cast<const std::int32_t*>(operands.in[1]),
                          static_cast<const std::int32_t*>(operands.in[2]), range);
            };
            // Even a team of one costs more than the smallest sums.
            const std::int64_t total =
                omp_get_max_threads() == 1 ? sum({.end = count}) : sum_over_parts(count, sum);
            std::memcpy(operands.out, &total, sizeof total);
          }};
}

Kernel on_all_threads(std::string name, std::int64_t count,
                      void (*part)(float*, const float*, Range)) {
  return {.implementation = std::move(name), .launch = [count, part](const Operands& operands) {
            for_each_part(count, [&](Range range) {
              part(static_cast<float*>(operands.out), static_cast<const float*>(operands.in[0]),
                   range);
            });
          }};
}

}  // namespace

std::vector<Kernel> lower(const op::Copy& copy) {
  std::vector kernels{on_all_threads("memcpy on each thread", copy.count, copy_with_memcpy)};
  if (intrinsics().copy_past_the_cache != nullptr) {
    kernels.insert(kernels.begin(),
                   on_all_threads("gpuscope non-temporal copy", copy.count, copy_past_the_cache));
  }
  return kernels;
}

std::vector<Kernel> lower(const op::Add& add) {
  return {on_all_threads("gpuscope add", add.count, add_part)};
}

std::vector<Kernel> lower(const op::Sum& sum) {
  return {{.implementation = "gpuscope sum", .launch = [sum](const Operands& operands) {
             const auto* const in = static_cast<const float*>(operands.in[0]);
             *static_cast<float*>(operands.out) = static_cast<float>(
                 sum_over_parts(sum.count, [&](Range range) { return sum_part(in, range); }));
           }}};
}

std::vector<Kernel> lower(const op::CountDifferent& count) {
  return {{.implementation = "gpuscope comparison", .launch = [count](const Operands& operands) {
             const auto* const a = static_cast<const std::uint32_t*>(operands.in[0]);
             const auto* const b = static_cast<const std::uint32_t*>(operands.in[1]);
             *static_cast<double*>(operands.out) +=
                 sum_over_parts(count.bytes / 4, [&](Range range) {
                   return static_cast<double>(std::inner_product(a + range.begin, a + range.end,
                                                                 b + range.begin, std::int64_t{0},
                                                                 std::plus{}, std::not_equal_to{}));
                 });
           }}};
}

std::vector<Kernel> lower(const op::WeightedDistance& distance) {
  std::vector kernels{distance_kernel("gpuscope fused sum", distance.count, distance_part)};
  if (intrinsics().weighted_distance_avx2 != nullptr) {
    kernels.insert(kernels.begin(),
                   distance_kernel("gpuscope fused sum, AVX2", distance.count, distance_part_avx2));
  }
  return kernels;
}

}  // namespace gpuscope::cpu
