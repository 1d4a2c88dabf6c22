#include <mma.h>

#include "bench/backends/cuda/kernels/attention.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"

// Attention with a running softmax, on the WMMA interface that every supported card has. A warp
// keeps 16 queries and their outputs in registers, and the block goes through the keys in tiles.
// WMMA does not say which lane holds which element, so whatever works on rows goes through shared
// memory.
namespace gpuscope::cuda::kernels {
namespace {

namespace wmma = nvcuda::wmma;

constexpr int kSide = 16;  // Of a fragment.
constexpr int kWarps = 4;
constexpr int kTileQueries = kWarps * kSide;
constexpr int kTileKeys = 32;
// Rows are padded by 16 bytes, which spreads them over the banks.
constexpr int kScoreStride = kTileKeys + 4;
constexpr int kWeightStride = kTileKeys + kPack;

using Sums = wmma::fragment<wmma::accumulator, kSide, kSide, kSide, float>;

template <class T, int kWidth>
struct alignas(32) Tiles {
  static constexpr int kStride = kWidth + kPack;
  // The queries at first; then the keys, and the values after them.
  T rows[kTileQueries][kStride];
  float scores[kWarps][kSide][kScoreStride];
  T weights[kWarps][kSide][kWeightStride];
};

struct Source {
  const void* tensor;
  std::int64_t first_pack;
  std::int64_t token_packs;
  std::int64_t tokens;
};

// Tokens beyond the end become zeros.
template <int kRows, class T, int kStride>
__device__ void stage(T (*rows)[kStride], const Source& source, std::int64_t first_token) {
  constexpr int kColumns = kStride / kPack - 1;
#pragma unroll
  for (int index = static_cast<int>(threadIdx.x); index < kRows * kColumns;
       index += kWarps * kWarpThreads) {
    const std::int64_t token = first_token + index / kColumns;
    const std::int64_t pack = source.first_pack + token * source.token_packs + index % kColumns;
    reinterpret_cast<uint4*>(rows[index / kColumns])[index % kColumns] =
        token < source.tokens ? static_cast<const uint4*>(source.tensor)[pack] : uint4{};
  }
}

// Two lanes share a query, and each takes half of its scores in a tile.
struct Row {
  static constexpr int kLaneKeys = kTileKeys / 2;

  // Returns the factor by which the earlier weights shrink.
  template <class T>
  __device__ float weigh(const float* scores, T* weights, std::int64_t seen, float scale) {
    float own[kLaneKeys];
    float higher = highest;
#pragma unroll
    for (int i = 0; i < kLaneKeys; ++i) {
      own[i] = i < seen ? scores[i] * scale : kNoScore;
      higher = fmaxf(higher, own[i]);
    }
    higher = lanes_max<2>(higher);
    const float shrink = __expf(highest - higher);
    highest = higher;
    sum *= shrink;
#pragma unroll
    for (int pack = 0; pack < kLaneKeys / kPack; ++pack) {
      Pack some{};
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        some[i] = __expf(own[pack * kPack + i] - highest);
        sum += some[i];
      }
      store<T>(weights, pack, some);
    }
    return shrink;
  }

  float highest = kNoScore;
  float sum = 0;  // Of this lane's half.
};

// Multiplies each row of the outputs by its lanes' `factor`, by way of a fragment of the factors.
template <int kCount>
__device__ void scale_rows(Sums (&outputs)[kCount], float (*scratch)[kScoreStride], float factor) {
  const unsigned lane = threadIdx.x % kWarpThreads;
  __syncwarp();
#pragma unroll
  for (unsigned i = 0; i < kSide / 2; ++i) {
    scratch[lane / 2][lane % 2 * (kSide / 2) + i] = factor;
  }
  __syncwarp();
  Sums factors;
  wmma::load_matrix_sync(factors, scratch[0], kScoreStride, wmma::mem_row_major);
#pragma unroll
  for (Sums& output : outputs) {
#pragma unroll
    for (int i = 0; i < Sums::num_elements; ++i) {
      output.x[i] *= factors.x[i];
    }
  }
  __syncwarp();
}

template <class T, int kWidth>
__device__ void attend(const op::Attention& attention, const Addresses& data) {
  using Left = wmma::fragment<wmma::matrix_a, kSide, kSide, kSide, T, wmma::row_major>;
  constexpr int kParts = kWidth / kSide;
  constexpr int kStride = Tiles<T, kWidth>::kStride;
  __shared__ Tiles<T, kWidth> tiles;

  const std::int64_t blocks = (attention.queries + kTileQueries - 1) / kTileQueries;
  // Under a causal mask the last queries have the most to do, so they start first.
  const std::int64_t first_query = (blocks - 1 - blockIdx.x % blocks) * kTileQueries;
  const std::int64_t head = blockIdx.x / blocks % attention.heads;
  const std::int64_t sequence = blockIdx.x / blocks / attention.heads;
  const std::int64_t key_pack =
      pack_at(attention.key_strides, sequence, head / (attention.heads / attention.key_heads), 0);
  const Source keys{data.in[1], key_pack, attention.key_strides.token / kPack, attention.keys};
  const Source values{data.in[2], key_pack, keys.token_packs, attention.keys};
  const std::int64_t warp = threadIdx.x / kWarpThreads;
  const std::int64_t row = threadIdx.x % kWarpThreads / 2;
  const std::int64_t side = threadIdx.x % 2;
  const std::int64_t query = first_query + warp * kSide + row;
  auto* const scores = tiles.scores[warp];

  stage<kTileQueries>(tiles.rows,
                      {data.in[0], pack_at(attention.query_strides, sequence, head, 0),
                       attention.query_strides.token / kPack, attention.queries},
                      first_query);
  __syncthreads();
  Left q[kParts];
  Sums outputs[kParts];
#pragma unroll
  for (std::int64_t part = 0; part < kParts; ++part) {
    wmma::load_matrix_sync(q[part], &tiles.rows[warp * kSide][part * kSide], kStride);
    wmma::fill_fragment(outputs[part], 0.0F);
  }

  const bool causal = attention.mask == op::Mask::causal;
  const auto keys_up_to = [&](std::int64_t last_query) {
    return causal && last_query < attention.keys ? last_query + 1 : attention.keys;
  };
  Row softmax;
  for (std::int64_t first_key = 0; first_key < keys_up_to(first_query + kTileQueries - 1);
       first_key += kTileKeys) {
    __syncthreads();
    stage<kTileKeys>(tiles.rows, keys, first_key);
    stage<kTileKeys>(tiles.rows + kTileKeys, values, first_key);
    __syncthreads();
#pragma unroll
    for (std::int64_t key = 0; key < kTileKeys; key += kSide) {
      Sums products;
      wmma::fill_fragment(products, 0.0F);
#pragma unroll
      for (std::int64_t part = 0; part < kParts; ++part) {
        wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, T, wmma::col_major> k;
        wmma::load_matrix_sync(k, &tiles.rows[key][part * kSide], kStride);
        wmma::mma_sync(products, q[part], k, products);
      }
      wmma::store_matrix_sync(&scores[0][key], products, kScoreStride, wmma::mem_row_major);
    }
    __syncwarp();
    const std::int64_t own_key = side * Row::kLaneKeys;
    scale_rows(outputs, scores,
               softmax.weigh(&scores[row][own_key], &tiles.weights[warp][row][own_key],
                             keys_up_to(query) - first_key - own_key, rsqrtf(kWidth)));
#pragma unroll
    for (std::int64_t key = 0; key < kTileKeys; key += kSide) {
      Left weights;
      wmma::load_matrix_sync(weights, &tiles.weights[warp][0][key], kWeightStride);
#pragma unroll
      for (std::int64_t part = 0; part < kParts; ++part) {
        wmma::fragment<wmma::matrix_b, kSide, kSide, kSide, T, wmma::row_major> v;
        wmma::load_matrix_sync(v, &tiles.rows[kTileKeys + key][part * kSide], kStride);
        wmma::mma_sync(outputs[part], weights, v, outputs[part]);
      }
    }
  }

  scale_rows(outputs, scores, 1 / lanes_sum<2>(softmax.sum));
#pragma unroll
  for (std::int64_t part = 0; part < kParts; ++part) {
    wmma::store_matrix_sync(scores[0], outputs[part], kScoreStride, wmma::mem_row_major);
    __syncwarp();
    if (query < attention.queries) {
      store<T>(data.out, pack_at(attention.out_strides, sequence, head, query) + 2 * part + side,
               load<float>(scores[row], side));
    }
    __syncwarp();
  }
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kWarps* kWarpThreads)
    tiled_kernel(op::Attention attention, Addresses data) {
  // WMMA has bf16 from compute capability 8.0. Code for an older card is never launched with it,
  // and must not pass for a result if it were.
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
  constexpr bool kHasType = true;
#else
  constexpr bool kHasType = std::is_same_v<T, __half>;
#endif
  if constexpr (kHasType) {
    attend<T, kWidth>(attention, data);
  } else {
    __trap();
  }
}

}  // namespace

bool can_attend_in_tiles(ElementType type) {
  return type == ElementType::fp16 || compiled_for<tiled_kernel<__nv_bfloat16, 64>>(80);
}

cudaError_t attend_in_tiles(const op::Attention& attention, const Call& call) {
  const Grid grid{attention.batch * attention.heads * divide_up(attention.queries, kTileQueries),
                  kWarps * kWarpThreads};
  return with_head_type(attention, [&]<class T, class Width>(T, Width) {
    return launch<tiled_kernel<T, Width::value>>(grid, call.stream, attention,
                                                 Addresses(call.operands));
  });
}

}  // namespace gpuscope::cuda::kernels
