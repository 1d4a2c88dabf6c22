#include <cstring>
#include <numbers>

#include "bench/backends/cuda/kernels/attention.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"
#include "bench/backends/cuda/kernels/mma.cuh"

// One query against a cache, for all the heads that share a key head, so the cache is read once.
// A warp takes 16 keys at a time, straight from memory into the tensor cores' fragments: a sum does
// not depend on the order of its terms, so each lane can take whole packs. Where the sequences are
// too few to fill the card, several blocks split each one's keys, and a second kernel joins them.
namespace gpuscope::cuda::kernels {
namespace {

constexpr int kWarpKeys = 16;
// With more, a warp's registers would not hold a step's keys and values at once.
constexpr int kCacheWarps = 6;
constexpr int kCacheThreads = kCacheWarps * kWarpThreads;
constexpr int kCacheBlocksPerProcessor = 2;

struct Splits {
  int count;
  int group;    // The heads that share a key head.
  float scale;  // Of the scores, for powers of 2.
};

// One value of a head's result, over some of the keys.
struct alignas(16) Partial {
  float highest = kNoScore;
  float weights = 0;
  float sum = 0;

  __device__ void add(const Partial& other) {
    const float higher = fmaxf(highest, other.highest);
    const float own_factor = exp2f(highest - higher);
    const float other_factor = exp2f(other.highest - higher);
    weights = weights * own_factor + other.weights * other_factor;
    sum = sum * own_factor + other.sum * other_factor;
    highest = higher;
  }
};

struct alignas(16) PackWords {
  unsigned words[4];
};

__device__ PackWords words_at(const void* tensor, std::int64_t pack) {
  const uint4 word = __ldcs(static_cast<const uint4*>(tensor) + pack);  // It is read once.
  return {{word.x, word.y, word.z, word.w}};
}

template <class T>
__device__ unsigned word_of(float low, float high) {
  const T pair[2] = {static_cast<T>(low), static_cast<T>(high)};
  unsigned word = 0;
  memcpy(&word, static_cast<const void*>(pair), sizeof word);
  return word;
}

// Lane 4 × group + member has the scores of head `group`, and the sums of heads 2 × member and the
// next. So these are the scores' transposed product with the values, which needs half the
// registers.
template <class T, int kWidth>
struct WarpAttention {
  static constexpr int kKeyPacks = kWidth / kPack / 4;
  static constexpr int kValuePacks = kWidth / kPack / 8;

  // The lane's slot 0 to 3 among a step's scores.
  __device__ int key_of(int slot) const { return 2 * member + slot % 2 + 8 * (slot / 2); }

  // `row_of` gives a key's first pack, and that of the last one for those past `keys`.
  template <class RowOf>
  __device__ void step(const Addresses& data, const RowOf& row_of, int keys, float scale) {
    PackWords k[2][kKeyPacks];
    PackWords v[4][kValuePacks];
#pragma unroll
    for (int i = 0; i < 2 * kKeyPacks; ++i) {
      k[i / kKeyPacks][i % kKeyPacks] =
          words_at(data.in[1], row_of(8 * (i / kKeyPacks) + group) + 4 * (i % kKeyPacks) + member);
    }
#pragma unroll
    for (int i = 0; i < 4 * kValuePacks; ++i) {
      v[i / kValuePacks][i % kValuePacks] =
          words_at(data.in[2], row_of(key_of(i / kValuePacks)) + 8 * (i % kValuePacks) + group);
    }
    __syncwarp();  // Or the values would be asked for only once the keys have come.
    Sums products[2]{};
#pragma unroll
    for (int pack = 0; pack < kKeyPacks; ++pack) {
      const uint4 q = query[4 * pack + member];
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const unsigned* const words = k[half][pack].words;
        multiply_add<T>(products[half], {{q.x, 0, q.y, 0}}, {{words[0], words[1]}});
        multiply_add<T>(products[half], {{q.z, 0, q.w, 0}}, {{words[2], words[3]}});
      }
    }
    float scores[4];
#pragma unroll
    for (int slot = 0; slot < 4; ++slot) {
      scores[slot] = key_of(slot) < keys ? products[slot / 2].values[slot % 2] * scale : kNoScore;
    }
    const FragmentB step_weights = weigh(scores);
#pragma unroll
    for (int i = 0; i < 4 * kValuePacks; ++i) {
      const auto pairs = [&](int slot, unsigned halves) {
        return __byte_perm(v[slot][i / 4].words[i % 4], v[slot + 1][i / 4].words[i % 4], halves);
      };
      constexpr unsigned kLow = 0x5410;
      constexpr unsigned kHigh = 0x7632;
      multiply_add<T>(sums[i], {{pairs(0, kLow), pairs(0, kHigh), pairs(2, kLow), pairs(2, kHigh)}},
                      step_weights);
    }
  }

  // Also brings what has been summed so far to the new highest score.
  __device__ FragmentB weigh(float (&scores)[4]) {
    const float higher = fmaxf(
        highest, lanes_max<4>(fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3]))));
    const float factor = exp2f(highest - higher);
    highest = higher;
    weights *= factor;
#pragma unroll
    for (float& score : scores) {
      score = exp2f(score - higher);
      weights += score;
    }
    const float factors[2] = {__shfl_sync(~0U, factor, 8 * member),
                              __shfl_sync(~0U, factor, 8 * member + 4)};
#pragma unroll
    for (int i = 0; i < 16 * kValuePacks; ++i) {
      sums[i / 4].values[i % 4] *= factors[i % 2];
    }
    return {{word_of<T>(scores[0], scores[1]), word_of<T>(scores[2], scores[3])}};
  }

  __device__ void save(float (&heads)[kMostHeadsOnAKey][kWidth],
                       float2 (&totals)[kMostHeadsOnAKey]) const {
    const float all_weights = lanes_sum<4>(weights);
    if (group < kMostHeadsOnAKey && member == 0) {
      totals[group] = {highest, all_weights};
    }
    if (2 * member < kMostHeadsOnAKey) {
#pragma unroll
      for (int i = 0; i < 16 * kValuePacks; ++i) {
        heads[2 * member + i % 2][kPack * (8 * (i / 16) + group) + i % 16 / 2] =
            sums[i / 4].values[i % 4];
      }
    }
  }

  int group = static_cast<int>(threadIdx.x) % kWarpThreads / 4;
  int member = static_cast<int>(threadIdx.x) % 4;
  const uint4* query = nullptr;
  Sums sums[4 * kValuePacks]{};
  float highest = kNoScore;
  float weights = 0;
};

template <class T>
__device__ void write_result(const op::Attention& attention, const Addresses& data, int sequence,
                             int head, int value, const Partial& all) {
  set_element<T>(data.out, kPack * pack_at(attention.out_strides, sequence, head, 0) + value,
                 all.sum / all.weights);
}

// NOLINTBEGIN(bugprone-implicit-widening-*): offsets within one head fit an int, which is faster.
// The scratch memory is [sequences, heads, splits, width].
template <class T, int kWidth>
__global__ void __launch_bounds__(kCacheThreads, kCacheBlocksPerProcessor)
    cached_attention_kernel(op::Attention attention, Splits splits, Addresses data,
                            Partial* scratch) {
  __shared__ float warp_sums[kCacheWarps][kMostHeadsOnAKey][kWidth];
  __shared__ float2 warp_totals[kCacheWarps][kMostHeadsOnAKey];
  const int thread = static_cast<int>(threadIdx.x);
  const int split = static_cast<int>(blockIdx.x) % splits.count;
  const int key_heads = static_cast<int>(attention.key_heads);
  const int key_head = static_cast<int>(blockIdx.x) / splits.count % key_heads;
  const int sequence = static_cast<int>(blockIdx.x) / splits.count / key_heads;
  const int first_head = key_head * splits.group;
  const std::int64_t first_pack = pack_at(attention.key_strides, sequence, key_head, 0);
  const auto key_packs = static_cast<int>(attention.key_strides.token / kPack);
  const int first_key = (split * kCacheWarps + thread / kWarpThreads) * kWarpKeys;
  // Where the sequences fill the card, this only delays the kernel before.
  if (splits.count > 1 && thread % kWarpThreads == 0 && first_key < attention.keys) {
    const int rows = min(kWarpKeys, static_cast<int>(attention.keys) - first_key);
    const int bytes = ((rows - 1) * key_packs + kWidth / kPack) * static_cast<int>(sizeof(uint4));
    const std::int64_t pack = first_pack + first_key * key_packs;
    prefetch_into_l2(static_cast<const uint4*>(data.in[1]) + pack, bytes);
    prefetch_into_l2(static_cast<const uint4*>(data.in[2]) + pack, bytes);
  }
  await_previous_kernel();

  const int keys = static_cast<int>(element<float>(data.in[3], 0)) + 1;
  WarpAttention<T, kWidth> warp;
  warp.query =
      static_cast<const uint4*>(data.in[0]) +
      pack_at(attention.query_strides, sequence, first_head + warp.group % splits.group, 0);
#pragma unroll 1
  for (int first = first_key; first < keys; first += splits.count * kCacheWarps * kWarpKeys) {
    const auto row_of = [&](int key) {
      return first_pack + min(first + key, keys - 1) * key_packs;
    };
    warp.step(data, row_of, keys - first, splits.scale);
  }
  warp.save(warp_sums[thread / kWarpThreads], warp_totals[thread / kWarpThreads]);
  __syncthreads();

  for (int index = thread; index < splits.group * kWidth; index += kCacheThreads) {
    const int head = index / kWidth;
    const int value = index % kWidth;
    Partial all;
#pragma unroll
    for (int one = 0; one < kCacheWarps; ++one) {
      all.add({warp_totals[one][head].x, warp_totals[one][head].y, warp_sums[one][head][value]});
    }
    if (splits.count == 1) {
      write_result<T>(attention, data, sequence, first_head + head, value, all);
    } else {
      const std::int64_t row = sequence * attention.heads + first_head + head;
      scratch[(row * splits.count + split) * kWidth + value] = all;
    }
  }
}

// A block for each head, and a thread for each of its values.
template <class T>
__global__ void join_kernel(op::Attention attention, int splits, Addresses data,
                            const Partial* scratch) {
  constexpr int kInFlight = 12;
  await_previous_kernel();
  const Partial* const first =
      scratch + std::int64_t{blockIdx.x} * splits * blockDim.x + threadIdx.x;
  Partial all;
  for (int split = 0; split < splits; split += kInFlight) {
    Partial parts[kInFlight];
#pragma unroll
    for (int slot = 0; slot < kInFlight; ++slot) {
      parts[slot] = split + slot < splits ? first[(split + slot) * blockDim.x] : Partial{};
    }
#pragma unroll
    for (const Partial& part : parts) {
      all.add(part);
    }
  }
  const auto heads = static_cast<unsigned>(attention.heads);
  write_result<T>(attention, data, static_cast<int>(blockIdx.x / heads),
                  static_cast<int>(blockIdx.x % heads), static_cast<int>(threadIdx.x), all);
}
// NOLINTEND(bugprone-implicit-widening-*)

std::int64_t splits_of(const op::Attention& attention, int processors) {
  return std::clamp<std::int64_t>(
      std::int64_t{kCacheBlocksPerProcessor} * processors / (attention.batch * attention.key_heads),
      1, divide_up(attention.keys, std::int64_t{kCacheWarps} * kWarpKeys));
}

}  // namespace

bool can_attend_to_cache() { return compiled_for<cached_attention_kernel<__half, 64>>(80); }

std::int64_t scratch_floats(const op::Attention& attention, int processors) {
  return attention.batch * attention.heads * splits_of(attention, processors) * attention.head_dim *
         std::int64_t{sizeof(Partial) / sizeof(float)};
}

cudaError_t attend_to_cache(const op::Attention& attention, const Call& call) {
  const Splits splits{static_cast<int>(splits_of(attention, call.processors)),
                      static_cast<int>(attention.heads / attention.key_heads),
                      std::numbers::log2e_v<float> / sqrtf(static_cast<float>(attention.head_dim))};
  const Addresses data(call.operands);
  auto* const scratch = reinterpret_cast<Partial*>(call.scratch);
  return with_head_type(attention, [&]<class T, class Width>(T, Width) {
    const cudaError_t status = launch_in_decoder<cached_attention_kernel<T, Width::value>>(
        {attention.batch * attention.key_heads * splits.count, kCacheThreads}, call.stream,
        attention, splits, data, scratch);
    return status != cudaSuccess || splits.count == 1
               ? status
               : launch_in_decoder<join_kernel<T>>(
                     {attention.batch * attention.heads, Width::value}, call.stream, attention,
                     splits.count, data, scratch);
  });
}

}  // namespace gpuscope::cuda::kernels
