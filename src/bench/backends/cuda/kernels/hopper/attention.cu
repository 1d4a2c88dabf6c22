#include <cmath>
#include <numbers>

#include "bench/backends/cuda/kernels/hopper/tensor_copy.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"
#include "bench/backends/cuda/kernels/pack.cuh"

// Flash attention for heads of 64 values, without a mask. With so narrow a head the exponentials
// take as long as the matmuls. So four warpgroups take turns on the tensor cores, and three of them
// are in the softmax at any time. That leaves no registers for a warpgroup that only copies.
namespace gpuscope::cuda::kernels::hopper {
namespace {

constexpr int kHead = kRowValues;
constexpr int kGroups = 4;
constexpr int kWarps = kGroups * kGroupWarps;
constexpr int kThreads = kGroups * kGroupThreads;
constexpr int kRoundQueries = kGroups * kGroupRows;
constexpr int kRounds = 2;  // Of a block. The second's start overlaps the first's end.
constexpr int kStepKeys = 64;
constexpr int kTileKeys = 2 * kStepKeys;
constexpr int kStages = 6;
constexpr int kTilesAhead = 3;
constexpr int kTurnBarriers = 1;  // One for each warpgroup.

// A round's first tile has its queries, and the others have keys and then their values.
using Stage = WarpRows[kWarps];
constexpr int kStepParts = kStepKeys / kWarpRows;
constexpr int kFirstValues = kTileKeys / kWarpRows;

struct Shared {
  WarpRows out[kWarps];
  Pipeline<Stage, kStages, kGroups> pipeline;
};

// The grid's dimensions are a head's queries, the heads and the sequences.
struct Problem {
  CUtensorMap queries;
  CUtensorMap keys;
  CUtensorMap values;
  CUtensorMap out;
  int key_tiles;
  float scale;  // Into powers of two.
};

__device__ int first_query(int round) {
  return (static_cast<int>(blockIdx.z * gridDim.x + blockIdx.x) * kRounds + round) * kRoundQueries;
}

__device__ int first_column() { return static_cast<int>(blockIdx.y) * kHead; }

__device__ void start_tile(Shared& shared, const Problem& problem, int tile) {
  static_assert(kRounds == 2);
  const int round = tile > problem.key_tiles ? 1 : 0;
  const int key_tile = tile - round * (problem.key_tiles + 1) - 1;
  if (key_tile >= problem.key_tiles) {
    return;
  }
  auto& pipeline = shared.pipeline;
  pipeline.reserve(tile);
  WarpRows* const stage = pipeline.stage(tile);
  if (key_tile < 0) {
    load_rows(stage, problem.queries, first_query(round), first_column(), pipeline.arrival(tile));
    return;
  }
  const int row = (static_cast<int>(blockIdx.z) * problem.key_tiles + key_tile) * kTileKeys;
  load_rows(stage, problem.keys, row, first_column(), pipeline.arrival(tile));
  load_rows(stage + kFirstValues, problem.values, row, first_column(), pipeline.arrival(tile));
}

__device__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

using Scores = Sums[kStepKeys / 8];
using Weights = FragmentA[kStepKeys / 16];

// The running softmax of a lane's two rows, and their weighted sums of values. Any offset cancels
// in the end, so long as the weights fit fp16. It is the largest score of the first step, and is
// looked for again only when a later step's weights grow too large.
struct Softmax {
  Sums mixed[kHead / 8]{};
  float offset[2]{-INFINITY, -INFINITY};
  float total[2]{};

  __device__ void raise_offset(const Scores& scores, float scale) {
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float largest = -INFINITY;
#pragma unroll
      for (int i = 0; i < kStepKeys / 4; ++i) {
        largest = fmaxf(largest, scores[i / 2].values[2 * row + i % 2]);
      }
      const float raised = fmaxf(offset[row], lanes_max<4>(largest) * scale);
      const float factor = power_of_two(offset[row] - raised);
      offset[row] = raised;
      total[row] *= factor;
#pragma unroll
      for (int i = 0; i < kHead / 4; ++i) {
        mixed[i / 2].values[2 * row + i % 2] *= factor;
      }
    }
  }

  // Returns the sum of this lane's weights in each row.
  __device__ float2 weigh(Weights& weights, const Scores& scores, float scale) const {
    float sums[2]{-0.F, -0.F};
#pragma unroll
    for (int i = 0; i < kStepKeys / 16; ++i) {
      weights[i] = fragment_from(scores, i, [&](float2 score, int word) {
        const float2 weight{power_of_two(fmaf(score.x, scale, -offset[word % 2])),
                            power_of_two(fmaf(score.y, scale, -offset[word % 2]))};
        sums[word % 2] += weight.x + weight.y;
        return weight;
      });
      fence(weights[i]);
    }
    return {sums[0], sums[1]};
  }

  __device__ void add(Weights& weights, Scores& scores, float scale, bool is_first) {
    constexpr float kLargestWeight = 16384;
    fence(scores);
    fence(mixed);
    float2 sums = is_first ? float2{INFINITY, INFINITY} : weigh(weights, scores, scale);
    if (is_first || __any_sync(~0U, sums.x + sums.y > kLargestWeight ? 1 : 0) != 0) {
      raise_offset(scores, scale);
      sums = weigh(weights, scores, scale);
    }
    total[0] += sums.x;
    total[1] += sums.y;
    fence(mixed);
  }
};

__device__ void start_scores(Scores& scores, const FragmentA (&queries)[kRowFragments],
                             Descriptor stage, int step) {
  begin_batch();
  start_multiply(scores, queries[0], stage.at(step * kStepParts));
#pragma unroll
  for (int i = 1; i < kRowFragments; ++i) {
    start_multiply_add(scores, queries[i], stage.at(step * kStepParts, i));
  }
  end_batch();
}

__device__ void start_mixing(Softmax& softmax, const Weights& weights, Descriptor stage, int step) {
  begin_batch();
#pragma unroll
  for (int i = 0; i < kStepKeys / 16; ++i) {
    start_multiply_add</*kTransposeB=*/false>(softmax.mixed, weights[i],
                                              stage.at(kFirstValues + step * kStepParts + i));
  }
  end_batch();
}

__device__ void store_result(Shared& shared, const Problem& problem, const Softmax& softmax,
                             int round, int warp) {
  const float shares[]{1 / lanes_sum<4>(softmax.total[0]), 1 / lanes_sum<4>(softmax.total[1])};
  await_stores();
#pragma unroll
  for (int i = 0; i < kRowFragments; ++i) {
    store_fragment(shared.out[warp], i, fragment_from(softmax.mixed, i, [&](float2 y, int word) {
                     return float2{y.x * shares[word % 2], y.y * shares[word % 2]};
                   }));
  }
  store_rows(problem.out, first_query(round) + warp * kWarpRows, first_column(), 1,
             [&](int /*tile*/) { return &shared.out[warp]; });
}

__device__ void attend(Shared& shared, const Problem& problem, int round, int warp) {
  auto& pipeline = shared.pipeline;
  const int group = warp / kGroupWarps;
  int tile = round * (problem.key_tiles + 1);
  const int last_tile = tile + problem.key_tiles;
  const auto look_ahead = [&] {
    if (warp == 0 && is_elected()) {
      start_tile(shared, problem, tile + kTilesAhead);
    }
    __syncwarp();
  };
  look_ahead();
  FragmentA queries[kRowFragments];
  const WarpRows& own_queries = pipeline.await(tile)[warp];
#pragma unroll
  for (int i = 0; i < kRowFragments; ++i) {
    queries[i] = load_fragment(own_queries, i);
  }
  fence_before_copies();
  pipeline.release(tile++);

  Softmax softmax;
  Scores scores;
  Weights weights;
  // One turn scores the keys of a tile's step, and mixes the values of the step before that.
  const auto take_turn = [&](Descriptor stage, int step, Descriptor before, bool is_first) {
    wait_at(kTurnBarriers + group);
    start_scores(scores, queries, stage, step);
    if (!is_first) {
      start_mixing(softmax, weights, before, 1 - step);
    }
    arrive_at(kTurnBarriers + (group + 1) % kGroups);
    await_batches<0>();
    softmax.add(weights, scores, problem.scale, is_first);
  };
  look_ahead();
  Descriptor stage(pipeline.await(tile));
  take_turn(stage, 0, stage, true);
  take_turn(stage, 1, stage, false);
#pragma unroll 1
  while (tile < last_tile) {
    ++tile;
    look_ahead();
    const Descriptor before = stage;
    stage = Descriptor(pipeline.await(tile));
    take_turn(stage, 0, before, false);
    pipeline.release(tile - 1);
    take_turn(stage, 1, stage, false);
  }
  start_mixing(softmax, weights, stage, 1);
  await_batches<0>();
  fence(softmax.mixed);
  pipeline.release(tile);
  store_result(shared, problem, softmax, round, warp);
}

__global__ void __launch_bounds__(kThreads, 1)
    attention_kernel(const __grid_constant__ Problem problem) {
  auto& shared = shared_memory<Shared>();
  shared.pipeline.reset();
  const int warp = warp_index();
  if (warp == 0 && is_elected()) {
    for (const CUtensorMap* map :
         {&problem.queries, &problem.keys, &problem.values, &problem.out}) {
      prefetch_map(*map);
    }
    // The other threads touch nothing before a tile has arrived.
    await_previous_kernel();
    for (int tile = 0; tile < kTilesAhead; ++tile) {
      start_tile(shared, problem, tile);
    }
  }
  if (warp / kGroupWarps == kGroups - 1) {
    arrive_at(kTurnBarriers);
  }
#pragma unroll 1
  for (int round = 0; round < kRounds; ++round) {
    attend(shared, problem, round, warp);
  }
  if (warp / kGroupWarps == 0) {
    wait_at(kTurnBarriers);
  }
  await_stores();
}

// Whether each token's heads are side by side, in one matrix of all sequences' tokens.
bool is_matrix(const op::HeadStrides& strides, std::int64_t tokens) {
  return strides.head == kHead && strides.batch == tokens * strides.token &&
         strides.token % kPack == 0;
}

}  // namespace

bool can_run(const op::Attention& attention) {
  constexpr std::int64_t kMostInAGrid = 65535;
  return attention.type == ElementType::fp16 && attention.head_dim == kHead &&
         attention.mask == op::Mask::none && attention.heads == attention.key_heads &&
         attention.queries % (std::int64_t{kRounds} * kRoundQueries) == 0 &&
         attention.keys % kTileKeys == 0 &&
         std::max(attention.batch, attention.heads) <= kMostInAGrid &&
         is_matrix(attention.query_strides, attention.queries) &&
         is_matrix(attention.key_strides, attention.keys) &&
         is_matrix(attention.out_strides, attention.queries) && can_launch<attention_kernel>();
}

cudaError_t run(const op::Attention& attention, const Call& call) {
  const Operands& operands = call.operands;
  const auto matrix = [&](const void* values, std::int64_t tokens, const op::HeadStrides& strides) {
    return Matrix{values, attention.batch * tokens, attention.heads * kHead, strides.token};
  };
  Problem problem{.key_tiles = static_cast<int>(attention.keys / kTileKeys),
                  .scale = std::numbers::log2e_v<float> / std::sqrt(float{kHead})};
  const cudaError_t status = first_failure(
      {map_rows(problem.queries, matrix(operands.in[0], attention.queries, attention.query_strides),
                kRoundQueries),
       map_rows(problem.keys, matrix(operands.in[1], attention.keys, attention.key_strides),
                kTileKeys),
       map_rows(problem.values, matrix(operands.in[2], attention.keys, attention.key_strides),
                kTileKeys),
       map_rows(problem.out, matrix(operands.out, attention.queries, attention.out_strides),
                kWarpRows)});
  const Grid grid{.blocks = attention.queries / kRounds / kRoundQueries,
                  .block_threads = kThreads,
                  .rows = attention.heads,
                  .layers = attention.batch};
  return status == cudaSuccess ? launch_with<attention_kernel, Shared>(grid, call.stream, problem)
                               : status;
}

}  // namespace gpuscope::cuda::kernels::hopper
