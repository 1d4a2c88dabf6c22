#include "bench/backends/cuda/kernels/hopper/tensor_copy.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"

// A Linear with a bias and a residual. A block computes 128 × 256 outputs. It gains on a library's
// matmul by loading its first weights while the kernel before it ends.
namespace gpuscope::cuda::kernels::hopper {
namespace {

constexpr int kGroups = 2;  // That multiply. A third starts the copies.
constexpr int kThreads = (kGroups + 1) * kGroupThreads;
constexpr int kColumns = 256;
constexpr int kColumnTiles = kColumns / kRowValues;
constexpr int kStages = 4;

// After the operands comes one more tile for each warpgroup. It has the residual where the weights
// were, and the result leaves from there.
struct Stage {
  WarpRows weights[kColumns / kWarpRows];
  WarpRows x[kGroups][kGroupWarps];

  __device__ WarpRows& residual(int column_tile, int warp = 0) {
    return weights[column_tile * kGroupWarps + warp % kGroupWarps];
  }
};

using Shared = Pipeline<Stage, kStages, kGroups>;

struct Problem {
  CUtensorMap x;
  CUtensorMap weights;
  CUtensorMap residual;
  CUtensorMap out;
  const __half2* bias;
  int parts;  // Of a row, one for each block.
  int tiles;

  __device__ int row() const { return static_cast<int>(blockIdx.x) / parts * kGroups * kGroupRows; }
  __device__ int column() const { return static_cast<int>(blockIdx.x) % parts * kColumns; }
};

__device__ void copy_operands(Shared& pipeline, const Problem& problem) {
  const int row = problem.row();
  const int column = problem.column();
  const auto start_weights = [&](int tile) {
    pipeline.reserve(tile);
    load_rows(pipeline.stage(tile).weights, problem.weights, column, tile * kRowValues,
              pipeline.arrival(tile));
  };
  prefetch_map(problem.x);
  for (int tile = 0; tile < kStages; ++tile) {
    start_weights(tile);
  }
  prefetch_map(problem.residual);
  prefetch_map(problem.out);
  await_previous_kernel();
  for (int tile = 0; tile < problem.tiles; ++tile) {
    if (tile >= kStages) {
      start_weights(tile);
    }
    load_rows(pipeline.stage(tile).x[0], problem.x, row, tile * kRowValues, pipeline.arrival(tile));
  }
  for (int group = 0; group < kGroups; ++group) {
    const int tile = problem.tiles + group;
    pipeline.reserve(tile, sizeof(Stage::weights));
    for (int part = 0; part < kColumnTiles; ++part) {
      load_rows(&pipeline.stage(tile).residual(part), problem.residual, row + group * kGroupRows,
                column + part * kRowValues, pipeline.arrival(tile));
    }
  }
}

// Nothing but constants is touched before the first tile has arrived, so these threads need no wait
// of their own for the kernel before.
__device__ void multiply_rows(Shared& pipeline, const Problem& problem, int warp) {
  const int group = warp / kGroupWarps;
  const int row = problem.row() + warp * kWarpRows;
  const int column = problem.column();
  Sums sums[kColumns / 8];
#pragma unroll
  for (int i = 0; i < kColumns / 8; ++i) {
    const float2 bias = __half22float2(problem.bias[column / 2 + 4 * i + lane_index() % 4]);
    sums[i] = {bias.x, bias.y, bias.x, bias.y};
  }
  fence(sums);
#pragma unroll 1
  for (int tile = 0; tile < problem.tiles; ++tile) {
    const Stage& stage = pipeline.await(tile);
    const Descriptor x(stage.x[group]);
    const Descriptor weights(stage.weights);
    begin_batch();
#pragma unroll
    for (int step = 0; step < kRowFragments; ++step) {
      start_multiply_add(sums, x.at(0, step), weights.at(0, step));
    }
    end_batch();
    await_batches<1>();
    if (tile > 0) {
      pipeline.release(tile - 1);
    }
  }

  Stage& own = pipeline.await(problem.tiles + group);
  FragmentA residual[kColumns / 16];
#pragma unroll
  for (int i = 0; i < kColumns / 16; ++i) {
    residual[i] = load_fragment(own.residual(i / kRowFragments, warp), i % kRowFragments);
  }
  await_batches<0>();
  fence(sums);
  const auto finish = [&](int first_tile, int tiles) {
#pragma unroll
    for (int i = first_tile * kRowFragments; i < (first_tile + tiles) * kRowFragments; ++i) {
      store_fragment(own.residual(i / kRowFragments, warp), i % kRowFragments,
                     fragment_from(sums, i, [&](float2 y, int word) {
                       const float2 more = __half22float2(as_pair(residual[i].words[word]));
                       return float2{y.x + more.x, y.y + more.y};
                     }));
    }
    store_rows(problem.out, row, column + first_tile * kRowValues, tiles,
               [&](int tile) { return &own.residual(first_tile + tile, warp); });
  };
  // The stores take longer than the arithmetic, so the first one starts early.
  finish(0, 1);
  finish(1, kColumnTiles - 1);
  await_stores();
}

__global__ void __launch_bounds__(kThreads, 1)
    residual_linear_kernel(const __grid_constant__ Problem problem) {
  auto& pipeline = shared_memory<Shared>();
  pipeline.reset();
  specialize_warps([&](int warp) { multiply_rows(pipeline, problem, warp); },
                   [&] { copy_operands(pipeline, problem); });
}

}  // namespace

bool can_run(const op::Linear& linear) {
  return linear.type == ElementType::fp16 && linear.bias && linear.residual && !linear.gelu &&
         linear.outputs % kColumns == 0 && linear.inputs % kRowValues == 0 &&
         linear.inputs / kRowValues >= kStages && can_launch<residual_linear_kernel>();
}

cudaError_t run(const op::Linear& linear, const Call& call) {
  constexpr int kRows = kGroups * kGroupRows;
  const Operands& operands = call.operands;
  Problem problem{.bias = static_cast<const __half2*>(operands.in[2]),
                  .parts = static_cast<int>(linear.outputs / kColumns),
                  .tiles = static_cast<int>(linear.inputs / kRowValues)};
  const cudaError_t status = first_failure(
      {map_rows(problem.x, {operands.in[0], linear.rows, linear.inputs}, kRows),
       map_rows(problem.weights, {operands.in[1], linear.outputs, linear.inputs}, kColumns),
       map_rows(problem.residual, {operands.in[3], linear.rows, linear.outputs}, kGroupRows),
       map_rows(problem.out, {operands.out, linear.rows, linear.outputs}, kWarpRows)});
  const Grid grid{divide_up(linear.rows, kRows) * problem.parts, kThreads};
  return status == cudaSuccess
             ? launch_with<residual_linear_kernel, Shared>(grid, call.stream, problem)
             : status;
}

}  // namespace gpuscope::cuda::kernels::hopper
