#include "bench/backends/cuda/kernels/layers.hpp"
#include "bench/backends/cuda/kernels/pack.cuh"

// A row stays in the registers of a warp, or of a block if it is long.
namespace gpuscope::cuda::kernels {
namespace {

template <int kRowThreads>
__device__ float row_sum(float value) {
  value = lanes_sum(value);
  if constexpr (kRowThreads > kWarpThreads) {
    constexpr int kWarps = kRowThreads / kWarpThreads;
    __shared__ float sums[kWarps];
    __syncthreads();
    if (threadIdx.x % kWarpThreads == 0) {
      sums[threadIdx.x / kWarpThreads] = value;
    }
    __syncthreads();
    value = lanes_sum<kWarps>(sums[threadIdx.x % kWarps]);
  }
  return value;
}

template <int kThreadPacks, int kRowThreads, class Function>
__device__ void for_own_columns(int columns, const Function& function) {
#pragma unroll
  for (int slot = 0; slot < kThreadPacks; ++slot) {
    const int column = slot * kRowThreads + static_cast<int>(threadIdx.x) % kRowThreads;
    if (column < columns) {
      function(slot, column);
    }
  }
}

template <class T, int kThreadPacks, int kRowThreads>
__global__ void __launch_bounds__(kBlockThreads) row_norm_kernel(op::RowNorm norm, Addresses data) {
  const auto columns = static_cast<int>(norm.columns / kPack);
  if (thread_index() == 0) {
    prefetch_into_l2(data.in[1], columns * int{sizeof(Stored<T>)});
  }
  await_previous_kernel();
  const std::int64_t row = thread_index() / kRowThreads;
  if (row >= norm.rows) {
    return;
  }
  const float share = 1 / static_cast<float>(norm.columns);
  Pack x[kThreadPacks]{};
  float sum = 0;
  for_own_columns<kThreadPacks, kRowThreads>(columns, [&](int slot, int column) {
    x[slot] = load<T>(data.in[0], row * (norm.in_row_stride / kPack) + column);
#pragma unroll
    for (const float value : x[slot].values) {
      sum += value;
    }
  });
  const float mean = norm.rms ? 0 : row_sum<kRowThreads>(sum) * share;
  float squares = 0;
  for_own_columns<kThreadPacks, kRowThreads>(columns, [&](int slot, int /*column*/) {
#pragma unroll
    for (float& value : x[slot].values) {
      value -= mean;
      squares = fmaf(value, value, squares);
    }
  });
  const float factor = rsqrtf(row_sum<kRowThreads>(squares) * share + op::kNormEpsilon);
  for_own_columns<kThreadPacks, kRowThreads>(columns, [&](int slot, int column) {
    const Pack scale = load<T>(data.in[1], column);
    Pack y = norm.rms ? Pack{} : load<T>(data.in[2], column);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      y[i] = fmaf(x[slot][i] * factor, scale[i], y[i]);
    }
    store<T>(data.out, row * columns + column, y);
  });
}

}  // namespace

cudaError_t run(const op::RowNorm& norm, const Call& call) {
  constexpr int kWarpPacks = 2;
  constexpr int kBlockPacks = kLongestNormRow / kPack / kBlockThreads;
  const Addresses data(call.operands);
  return with_half_type(norm.type, [&]<class T>(T) {
    if (norm.columns <= std::int64_t{kWarpPacks} * kPack * kWarpThreads) {
      return launch_early<row_norm_kernel<T, kWarpPacks, kWarpThreads>>(
          thread_for_each(norm.rows * kWarpThreads), call.stream, norm, data);
    }
    return launch_early<row_norm_kernel<T, kBlockPacks, kBlockThreads>>({norm.rows, kBlockThreads},
                                                                        call.stream, norm, data);
  });
}

}  // namespace gpuscope::cuda::kernels
