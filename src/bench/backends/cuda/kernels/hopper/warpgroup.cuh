#pragma once

#include <cstdint>

#include "bench/backends/cuda/kernels/launch.cuh"
#include "bench/backends/cuda/kernels/mma.cuh"

// The tensor-core instructions of Hopper (wgmma), for fp16. A warpgroup of four warps multiplies 64
// rows at a time, while its threads run on. Each warp has 16 of the rows, laid out as in mma.cuh.
namespace gpuscope::cuda::kernels::hopper {

inline constexpr int kGroupWarps = 4;
inline constexpr int kGroupThreads = kGroupWarps * kWarpThreads;
inline constexpr int kWarpRows = 16;
inline constexpr int kGroupRows = kGroupWarps * kWarpRows;

// A matrix in shared memory has rows of 64 values, whose 16-byte words are swizzled by the row. A
// warp's 16 rows are four fragments.
inline constexpr int kRowValues = 64;
inline constexpr int kRowWords = 8;
inline constexpr int kRowFragments = kRowValues / 16;
struct alignas(1024) WarpRows {
  uint4 words[kWarpRows][kRowWords];
};

// The compiler then knows that it is the same in all lanes.
__device__ inline int warp_index() {
  return __shfl_sync(~0U, static_cast<int>(threadIdx.x) / kWarpThreads, 0);
}

__device__ inline int lane_index() { return static_cast<int>(threadIdx.x) % kWarpThreads; }

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

__device__ inline __half2 as_pair(unsigned word) { return reinterpret_cast<__half2&>(word); }
__device__ inline unsigned as_word(__half2 pair) { return reinterpret_cast<unsigned&>(pair); }

__device__ inline unsigned rounded_word(float first, float second) {
  return as_word(__floats2half2_rn(first, second));
}

// Names matrices in some WarpRows to the tensor cores. It is made once for many instructions, which
// then only add a constant.
class Descriptor {
 public:
  __device__ explicit Descriptor(const WarpRows* rows)
      : word_(shared_address(rows) / 16 % kWords) {}

  // The matrix that starts at a fragment of `rows[index]`, and goes on through the rows after them.
  __device__ std::uint64_t at(int index, int fragment = 0) const {
    constexpr std::uint64_t kSwizzledBy128Bytes = 1ULL << 62U;
    constexpr std::uint64_t kEightRows = std::uint64_t{8} * kRowWords;
    return kSwizzledBy128Bytes | kEightRows << 32U |
           (word_ + index * kWarpRows * kRowWords + 2 * fragment);
  }

 private:
  static constexpr unsigned kWords = 1U << 14U;
  unsigned word_;
};

// The word that this lane names when its warp moves a fragment.
__device__ inline const uint4* word_of(const WarpRows& rows, int fragment) {
  const auto lane = static_cast<unsigned>(lane_index());
  return &rows.words[lane % kWarpRows][(2 * fragment + lane / kWarpRows) ^ (lane % kRowWords)];
}

__device__ inline FragmentA load_fragment(const WarpRows& rows, int fragment) {
  return load_matrices<false>(word_of(rows, fragment));
}

// A lane's two values in its upper (0) or its lower (1) row.
__device__ inline float2 pair_of(const Sums& sums, int row) {
  return row == 0 ? float2{sums.values[0], sums.values[1]} : float2{sums.values[2], sums.values[3]};
}

// Fragment `index` of some sums, in fp16. `finish` takes a pair of values, and the number of
// their word: its lowest bit tells the lower row from the upper.
template <class Finish>
__device__ FragmentA fragment_from(const Sums* sums, int index, const Finish& finish) {
  FragmentA fragment{};
#pragma unroll
  for (int word = 0; word < 4; ++word) {
    const float2 finished = finish(pair_of(sums[2 * index + word / 2], word % 2), word);
    fragment.words[word] = rounded_word(finished.x, finished.y);
  }
  return fragment;
}

// NOLINTBEGIN(misc-unused-parameters, misc-const-correctness): only the assembly uses them.
__device__ inline void store_fragment(WarpRows& rows, int fragment, const FragmentA& a) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                   shared_address(word_of(rows, fragment))),
               "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3])
               : "memory");
}

// True in one lane. Unlike a test of the lane's index, it lets the compiler keep what follows in
// the warp's common registers, where the copy engine and the tensor cores take their operands.
__device__ inline bool is_elected() {
  unsigned elected = 0;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

// For a block of three warpgroups. Two call multiply(warp). The third hands its registers over to
// them, and one of its threads calls copy().
template <class Multiply, class Copy>
__device__ void specialize_warps(const Multiply& multiply, const Copy& copy) {
  constexpr int kMultiplyingWarps = 2 * kGroupWarps;
  if (const int warp = warp_index(); warp < kMultiplyingWarps) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
    multiply(warp);
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 24;");
    if (warp == kMultiplyingWarps && is_elected()) {
      copy();
    }
  }
}

// Barriers between two warpgroups. Number 0 is that of __syncthreads().
__device__ inline void wait_at(int barrier) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "n"(2 * kGroupThreads) : "memory");
}
__device__ inline void arrive_at(int barrier) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "n"(2 * kGroupThreads) : "memory");
}

__device__ inline void begin_batch() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void end_batch() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
template <int kStillRunning>
__device__ void await_batches() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillRunning) : "memory");
}

// These keep the compiler from moving work on their arguments past the start or the end of a batch.
__device__ inline void fence(FragmentA& a) {
  asm volatile("" : "+r"(a.words[0]), "+r"(a.words[1]), "+r"(a.words[2]), "+r"(a.words[3]));
}
template <int kCount>
__device__ void fence(Sums (&sums)[kCount]) {
#pragma unroll
  for (int i = 0; i < 4 * kCount; ++i) {
    asm volatile("" : "+f"(sums[i / 4].values[i % 4])::"memory");
  }
}

// NOLINTBEGIN(cppcoreguidelines-macro-usage): assembly names each of its operands.
#define GPUSCOPE_SUMS_1(use, i) \
  use(sums[i].values[0]), use(sums[i].values[1]), use(sums[i].values[2]), use(sums[i].values[3])
#define GPUSCOPE_SUMS_2(use, i) GPUSCOPE_SUMS_1(use, i), GPUSCOPE_SUMS_1(use, (i) + 1)
#define GPUSCOPE_SUMS_8(use, i)                                                          \
  GPUSCOPE_SUMS_2(use, i), GPUSCOPE_SUMS_2(use, (i) + 2), GPUSCOPE_SUMS_2(use, (i) + 4), \
      GPUSCOPE_SUMS_2(use, (i) + 6)
#define GPUSCOPE_SUMS_16(i) GPUSCOPE_SUMS_8("+f", i), GPUSCOPE_SUMS_8("+f", (i) + 8)
#define GPUSCOPE_A_AND_B "r"(a.words[0]), "r"(a.words[1]), "r"(a.words[2]), "r"(a.words[3]), "l"(b)
// The ten operands whose numbers start with `tens`.
#define GPUSCOPE_TEN(tens)                                                                \
  "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, %" #tens "5, %" #tens \
  "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define GPUSCOPE_WGMMA(columns)                                                                   \
  "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" GPUSCOPE_TEN() GPUSCOPE_TEN(1) \
      GPUSCOPE_TEN(2)
#define GPUSCOPE_WGMMA_64 GPUSCOPE_WGMMA(64) "%30, %31}, {%32, %33, %34, %35}, %36, "
// NOLINTEND(cppcoreguidelines-macro-usage)

// Each starts sums += A × Bᵀ, for 16 values of their rows. First 64 columns, with A in registers;
// this one can also take B as it is.
template <bool kTransposeB = true>
__device__ void start_multiply_add(Sums (&sums)[8], const FragmentA& a, std::uint64_t b) {
  asm volatile(GPUSCOPE_WGMMA_64 "1, 1, 1, %37;"
               : GPUSCOPE_SUMS_8("+f", 0)
               : GPUSCOPE_A_AND_B, "n"(kTransposeB ? 0 : 1));
}

// The same in place of what the sums held.
__device__ inline void start_multiply(Sums (&sums)[8], const FragmentA& a, std::uint64_t b) {
  asm volatile(GPUSCOPE_WGMMA_64 "0, 1, 1, 0;" : GPUSCOPE_SUMS_8("=f", 0) : GPUSCOPE_A_AND_B);
}

// 128 columns, with A in registers.
__device__ inline void start_multiply_add(Sums (&sums)[16], const FragmentA& a, std::uint64_t b) {
  asm volatile(GPUSCOPE_WGMMA(128) GPUSCOPE_TEN(3) GPUSCOPE_TEN(4)
                   GPUSCOPE_TEN(5) "%60, %61, %62, %63}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
               : GPUSCOPE_SUMS_16(0)
               : GPUSCOPE_A_AND_B);
}

// 256 columns, with A in shared memory.
__device__ inline void start_multiply_add(Sums (&sums)[32], std::uint64_t a, std::uint64_t b) {
  // clang-format off
  asm volatile(GPUSCOPE_WGMMA(256) GPUSCOPE_TEN(3) GPUSCOPE_TEN(4) GPUSCOPE_TEN(5)
               GPUSCOPE_TEN(6) GPUSCOPE_TEN(7) GPUSCOPE_TEN(8) GPUSCOPE_TEN(9) GPUSCOPE_TEN(10)
               GPUSCOPE_TEN(11) "%120, %121, %122, %123, %124, %125, %126, %127}, "
               "%128, %129, 1, 1, 1, 0, 0;"
               : GPUSCOPE_SUMS_16(0), GPUSCOPE_SUMS_16(16)
               : "l"(a), "l"(b));
  // clang-format on
}
// NOLINTEND(misc-unused-parameters, misc-const-correctness)

#undef GPUSCOPE_SUMS_1
#undef GPUSCOPE_SUMS_2
#undef GPUSCOPE_SUMS_8
#undef GPUSCOPE_SUMS_16
#undef GPUSCOPE_TEN
#undef GPUSCOPE_A_AND_B
#undef GPUSCOPE_WGMMA
#undef GPUSCOPE_WGMMA_64

}  // namespace gpuscope::cuda::kernels::hopper
