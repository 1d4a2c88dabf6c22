#include "bench/backends/cuda/kernels/hopper/tensor_copy.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"

// LayerNorm of rows of 512 values, and the Linear after it. Such rows fit a warpgroup's registers,
// so it norms them there, and only the weights pass by. A block has 128 rows and every second tile
// of 128 outputs. Its warpgroups take turns: one multiplies while the other applies GELU and
// stores.
namespace gpuscope::cuda::kernels::hopper {
namespace {

constexpr int kWidth = 512;
constexpr int kFragments = kWidth / 16;
constexpr int kGroups = 2;  // That multiply. A third starts the copies.
constexpr int kWarps = kGroups * kGroupWarps;
constexpr int kThreads = (kGroups + 1) * kGroupThreads;
constexpr int kColumns = 128;  // Of a turn.
constexpr int kParts = 2;
constexpr int kTurnOutputs = kParts * kColumns;  // Of all parts together.
constexpr int kMostTurns = 8;
constexpr int kStages = 11;

// The pipeline's first tiles are the rows, 64 × 128 values each; the weights' follow.
using Stage = WarpRows[kColumns / kWarpRows];
constexpr int kGroupTiles = kWidth / (2 * kRowValues);
constexpr int kRowTiles = kGroups * kGroupTiles;
constexpr int kTilesPerTurn = kWidth / kRowValues;

constexpr int kConstantsBarrier = 1;
constexpr int kTurnBarriers = 2;  // One for each warpgroup.

// For the two pairs of columns that a lane has of a fragment.
struct alignas(16) Affine {
  __half2 scale[2];
  __half2 shift[2];
};

struct Shared {
  WarpRows out[kWarps][kColumns / kRowValues];
  Pipeline<Stage, kStages, kGroups> pipeline;
  Affine affine[kFragments][4];
  // As each member's sums start. There is a turn to spare, which the last one reads in vain.
  float4 bias[kMostTurns + 1][kColumns / 8][4];
};

struct Problem {
  CUtensorMap x;
  CUtensorMap weights;
  CUtensorMap out;
  const __half2* bias;
  const __half2* scale;
  const __half2* shift;
  int turns;
};

__device__ int first_row() { return static_cast<int>(blockIdx.x) / kParts * kGroups * kGroupRows; }

__device__ int first_column(int turn) {
  return (turn * kParts + static_cast<int>(blockIdx.x) % kParts) * kColumns;
}

__device__ void copy_operands(Shared& shared, const Problem& problem) {
  auto& pipeline = shared.pipeline;
  const auto start_weights = [&](int tile) {
    const int number = tile - kRowTiles;
    pipeline.reserve(tile);
    load_rows(pipeline.stage(tile), problem.weights, first_column(number / kTilesPerTurn),
              number % kTilesPerTurn * kRowValues, pipeline.arrival(tile));
  };
  prefetch_map(problem.x);
  prefetch_map(problem.out);
  for (int tile = kRowTiles; tile < kStages; ++tile) {
    start_weights(tile);
  }
  await_previous_kernel();
  for (int tile = 0; tile < kRowTiles; ++tile) {
    pipeline.reserve(tile);
    for (int half = 0; half < 2; ++half) {
      const int first = half * kGroupWarps;
      load_rows(&pipeline.stage(tile)[first], problem.x,
                first_row() + tile / kGroupTiles * kGroupRows,
                (tile % kGroupTiles * 2 + half) * kRowValues, pipeline.arrival(tile));
    }
  }
  for (int tile = kStages; tile < kRowTiles + problem.turns * kTilesPerTurn; ++tile) {
    start_weights(tile);
  }
}

__device__ void load_constants(Shared& shared, const Problem& problem) {
  const auto thread = static_cast<int>(threadIdx.x);
  const int member = thread % 4;
  if (const int fragment = thread / 4; fragment < kFragments) {
    const int pair = 8 * fragment + member;
    shared.affine[fragment][member] = {{problem.scale[pair], problem.scale[pair + 4]},
                                       {problem.shift[pair], problem.shift[pair + 4]}};
  }
  constexpr int kPairs = kColumns / 2;
#pragma unroll
  for (int first = 0; first < kMostTurns; first += kGroups * kGroupThreads / kPairs) {
    const int turn = first + thread / kPairs;
    const float2 pair = __half22float2(
        problem.bias[first_column(min(turn, problem.turns - 1)) / 2 + thread % kPairs]);
    shared.bias[turn][thread % kPairs / 4][member] = {pair.x, pair.y, pair.x, pair.y};
  }
  wait_at(kConstantsBarrier);
}

// Each row's sum and sum of squares, in fp32. The tensor cores take a fraction of the time that
// converting the values would: the squares are the diagonal of x × xᵀ.
class RowSums {
 public:
  __device__ void add(const FragmentA& x) {
    const unsigned ones = as_word(__float2half2_rn(1));
    multiply_add<__half>(sums_, x, {ones, ones});
    multiply_add<__half>(products_[0], x, {x.words[0], x.words[2]});
    multiply_add<__half>(products_[1], x, {x.words[1], x.words[3]});
  }

  __device__ float sum(int lower) const { return pair_of(sums_, lower).x; }

  __device__ float squares(int lower) const {
    const int row = lane_index() / 4;
    const float2 pair = pair_of(products_[lower], lower);
    return __shfl_sync(~0U, row % 2 == 0 ? pair.x : pair.y, 4 * row + row / 2);
  }

 private:
  Sums sums_{};
  Sums products_[2]{};
};

// Standardizes a row in fp16, at a third of the cost of fp32. The factor has two parts, so a
// centred row gets one rounding more than it would there. The error grows with the mean over the
// deviation, which is small in the encoder.
struct RowScale {
  __device__ RowScale(float sum, float squares) {
    const float mean = sum / kWidth;
    const float factor = rsqrtf(fmaxf(squares / kWidth - mean * mean, 0) + op::kNormEpsilon);
    high = __float2half2_rn(factor);
    low = __float2half2_rn(factor - __low2float(high));
    offset = __float2half2_rn(-mean * factor);
  }

  __device__ __half2 operator()(const __half2& x) const {
    return __hfma2(x, high, __hfma2(x, low, offset));
  }

  __half2 high;
  __half2 low;
  __half2 offset;
};

__device__ void pass_over_rows_of(int group, Shared& shared) {
  for (int tile = group * kGroupTiles; tile < (group + 1) * kGroupTiles; ++tile) {
    shared.pipeline.await(tile);
    shared.pipeline.release(tile);
  }
}

__device__ void load_normed_rows(FragmentA (&x)[kFragments], Shared& shared, int warp) {
  constexpr int kTileFragments = kFragments / kGroupTiles;
  RowSums parts[2];  // Two, so that no instruction waits for the one before.
#pragma unroll
  for (int part = 0; part < kGroupTiles; ++part) {
    const int tile = warp / kGroupWarps * kGroupTiles + part;
    const Stage& stage = shared.pipeline.await(tile);
#pragma unroll
    for (int i = 0; i < kTileFragments; ++i) {
      x[part * kTileFragments + i] = load_fragment(
          stage[i / kRowFragments * kGroupWarps + warp % kGroupWarps], i % kRowFragments);
    }
#pragma unroll
    for (int i = 0; i < kTileFragments; ++i) {
      parts[i % 2].add(x[part * kTileFragments + i]);
    }
    fence_before_copies();
    shared.pipeline.release(tile);
  }
  const auto scale_of = [&](int lower) {
    return RowScale(parts[0].sum(lower) + parts[1].sum(lower),
                    parts[0].squares(lower) + parts[1].squares(lower));
  };
  const RowScale scales[2]{scale_of(0), scale_of(1)};
#pragma unroll
  for (int fragment = 0; fragment < kFragments; ++fragment) {
    const Affine affine = shared.affine[fragment][lane_index() % 4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      unsigned& word = x[fragment].words[i];
      word =
          as_word(__hfma2(scales[i % 2](as_pair(word)), affine.scale[i / 2], affine.shift[i / 2]));
    }
    fence(x[fragment]);
  }
}

__device__ float fast_gelu(float x) {
  // NOLINTNEXTLINE(misc-const-correctness): the assembly writes it.
  float tanh = x * fmaf(x * x, 0.0356774081F, 0.7978845608F);
  asm("tanh.approx.f32 %0, %0;" : "+f"(tanh));
  return fmaf(0.5F * x, tanh, 0.5F * x);
}

// The next warpgroup is let in before the last batch has ended, so the tensor cores never idle.
__device__ void multiply_in_turn(Sums (&sums)[kColumns / 8], const FragmentA (&x)[kFragments],
                                 Shared& shared, int group, int turn, int turns) {
  const int first = kRowTiles + turn * kTilesPerTurn;
  fence(sums);
  if (group == 1 || turn > 0) {
    wait_at(kTurnBarriers + group);
  }
#pragma unroll
  for (int part = 0; part < kTilesPerTurn; ++part) {
    const Descriptor weights(shared.pipeline.await(first + part));
    begin_batch();
#pragma unroll
    for (int step = 0; step < 4; ++step) {
      start_multiply_add(sums, x[4 * part + step], weights.at(0, step));
    }
    end_batch();
    if (part + 1 == kTilesPerTurn && (group == 0 || turn + 1 < turns)) {
      arrive_at(kTurnBarriers + 1 - group);
    }
    if (part > 0) {
      await_batches<1>();
      shared.pipeline.release(first + part - 1);
    }
  }
  await_stores();
  await_batches<0>();
  fence(sums);
  shared.pipeline.release(first + kTilesPerTurn - 1);
}

// Nothing but constants is touched before the rows have arrived, so these threads need no wait of
// their own for the kernel before.
template <bool kGelu>
__device__ void multiply_rows(Shared& shared, const Problem& problem, int warp) {
  const int group = warp / kGroupWarps;
  const int member = lane_index() % 4;
  load_constants(shared, problem);
  FragmentA x[kFragments];
  if (group == 1) {
    pass_over_rows_of(0, shared);
  }
  load_normed_rows(x, shared, warp);
  if (group == 0) {
    pass_over_rows_of(1, shared);
  }

  Sums sums[kColumns / 8];
  const auto start_from_bias = [&](int turn, int index) {
    const float4 bias = shared.bias[turn][index][member];
    sums[index] = {bias.x, bias.y, bias.z, bias.w};
  };
#pragma unroll
  for (int index = 0; index < kColumns / 8; ++index) {
    start_from_bias(0, index);
  }
#pragma unroll 1
  for (int turn = 0; turn < problem.turns; ++turn) {
    multiply_in_turn(sums, x, shared, group, turn, problem.turns);
#pragma unroll
    for (int i = 0; i < kColumns / 16; ++i) {
      store_fragment(shared.out[warp][i / kRowFragments], i % kRowFragments,
                     fragment_from(sums, i, [](float2 y, int /*word*/) {
                       return kGelu ? float2{fast_gelu(y.x), fast_gelu(y.y)} : y;
                     }));
      start_from_bias(turn + 1, 2 * i);
      start_from_bias(turn + 1, 2 * i + 1);
    }
    store_rows(problem.out, first_row() + warp * kWarpRows, first_column(turn),
               kColumns / kRowValues, [&](int tile) { return &shared.out[warp][tile]; });
  }
  await_stores();
}

template <bool kGelu>
__global__ void __launch_bounds__(kThreads, 1)
    layer_norm_linear_kernel(const __grid_constant__ Problem problem) {
  auto& shared = shared_memory<Shared>();
  shared.pipeline.reset();
  specialize_warps([&](int warp) { multiply_rows<kGelu>(shared, problem, warp); },
                   [&] { copy_operands(shared, problem); });
}

}  // namespace

bool can_run(const op::LayerNormLinear& both) {
  return both.type == ElementType::fp16 && both.inputs == kWidth &&
         both.outputs % kTurnOutputs == 0 && both.outputs / kTurnOutputs <= kMostTurns &&
         can_launch<layer_norm_linear_kernel<false>>();
}

cudaError_t run(const op::LayerNormLinear& both, const Call& call) {
  const Operands& operands = call.operands;
  Problem problem{.bias = static_cast<const __half2*>(operands.in[2]),
                  .scale = static_cast<const __half2*>(operands.in[3]),
                  .shift = static_cast<const __half2*>(operands.in[4]),
                  .turns = static_cast<int>(both.outputs) / kTurnOutputs};
  const cudaError_t status =
      first_failure({map_rows(problem.x, {operands.in[0], both.rows, kWidth}, kGroupRows),
                     map_rows(problem.weights, {operands.in[1], both.outputs, kWidth}, kColumns),
                     map_rows(problem.out, {operands.out, both.rows, both.outputs}, kWarpRows)});
  if (status != cudaSuccess) {
    return status;
  }
  const Grid grid{divide_up(both.rows, std::int64_t{kGroups} * kGroupRows) * kParts, kThreads};
  return both.gelu
             ? launch_with<layer_norm_linear_kernel<true>, Shared>(grid, call.stream, problem)
             : launch_with<layer_norm_linear_kernel<false>, Shared>(grid, call.stream, problem);
}

}  // namespace gpuscope::cuda::kernels::hopper
