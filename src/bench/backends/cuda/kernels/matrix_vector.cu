#include "bench/backends/cuda/kernels/layers.hpp"
#include "bench/backends/cuda/kernels/pack.cuh"

// A warp for each output. The weights are read once, so these run at the memory's speed. No kernel
// of a pass writes them, so the first are fetched before the wait for the kernel before.
// Prefetching more of them into L2 makes decoding slower.
namespace gpuscope::cuda::kernels {
namespace {

constexpr int kBlockWarps = kBlockThreads / kWarpThreads;

// The weights would push x out of it.
__device__ uint4 load_past_l1([[maybe_unused]] const uint4* from) {
  uint4 word{};  // NOLINT(misc-const-correctness): the assembly writes it.
  asm volatile("ld.global.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(word.x), "=r"(word.y), "=r"(word.z), "=r"(word.w)
               : "l"(from));
  return word;
}

// A warp's share of one row of the weights that is on its way from memory.
template <class T>
struct WeightRow {
  static constexpr int kInFlight = 8;

  __device__ void start(const void* matrix, std::int64_t index) {
    row = static_cast<const uint4*>(matrix) + index * packs;
    fetch_from(static_cast<int>(threadIdx.x) % kWarpThreads);
  }

  __device__ void fetch_from(int pack) {
#pragma unroll
    for (int slot = 0; slot < kInFlight; ++slot) {
      const int offset = slot * kWarpThreads;
      fetched[slot] = pack + offset < packs ? load_past_l1(row + pack + offset) : uint4{};
    }
  }

  __device__ float times(const void* x) {
    float sum = 0;
#pragma unroll 1
    for (int pack = static_cast<int>(threadIdx.x) % kWarpThreads; pack < packs;) {
#pragma unroll
      for (const uint4& weights : fetched) {
        // Past the row's end, the weights are zeros.
        sum = dot(load<T>(x, min(pack, packs - 1)), load<T>(&weights, 0), sum);
        pack += kWarpThreads;
      }
      fetch_from(pack);
    }
    return lanes_sum(sum);
  }

  int packs = 0;
  const uint4* row = nullptr;
  uint4 fetched[kInFlight]{};
};

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    linear_kernel(op::Linear linear, Addresses data) {
  const std::int64_t output = thread_index() / kWarpThreads;
  if (output >= linear.outputs) {
    return;
  }
  WeightRow<T> weights{static_cast<int>(linear.inputs / kPack)};
  weights.start(data.in[1], output);
  await_previous_kernel();
  const float sum = weights.times(data.in[0]);
  if (threadIdx.x % kWarpThreads == 0) {
    set_element<T>(data.out, output, sum + (linear.residual ? element<T>(data.in[3], output) : 0));
  }
}

// Fills `scaled` with x times the norm's scale, and returns what remains to multiply by.
template <class T>
__device__ float normalise(Stored<T>* scaled, const Addresses& data, int packs) {
  __shared__ float warp_squares[kBlockWarps];
  float squares = 0;
#pragma unroll 1
  for (auto pack = static_cast<int>(threadIdx.x); pack < packs; pack += kBlockThreads) {
    Pack x = load<T>(data.in[0], pack);
    const Pack scale = load<T>(data.in[2], pack);
    squares = dot(x, x, squares);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      x[i] *= scale[i];
    }
    store<T>(scaled, pack, x);
  }
  squares = lanes_sum(squares);
  if (threadIdx.x % kWarpThreads == 0) {
    warp_squares[threadIdx.x / kWarpThreads] = squares;
  }
  __syncthreads();
  squares = lanes_sum<kBlockWarps>(warp_squares[threadIdx.x % kBlockWarps]);
  return rsqrtf(squares / static_cast<float>(packs * kPack) + op::kNormEpsilon);
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, 4)
    normed_linear_kernel(op::NormedLinear linear, Addresses data) {
  __shared__ Stored<T> scaled[kLongestNormRow / kPack];
  const std::int64_t output = thread_index() / kWarpThreads;
  WeightRow<T> weights{static_cast<int>(linear.inputs / kPack)};
  if (thread_index() == 0) {
    prefetch_into_l2(data.in[2], weights.packs * int{sizeof(uint4)});
  }
  weights.start(data.in[1], output < linear.outputs ? output : 0);
  await_previous_kernel();
  const float factor = normalise(scaled, data, weights.packs);
  if (output >= linear.outputs) {
    return;
  }
  float y = factor * weights.times(scaled);
  if (linear.swiglu) {
    weights.start(data.in[1], linear.outputs + output);
    y = swiglu(y, factor * weights.times(scaled));
  }
  if (threadIdx.x % kWarpThreads == 0) {
    set_element<T>(data.out, output, y);
  }
}

}  // namespace

cudaError_t run(const op::Linear& linear, const Call& call) {
  return with_half_type(linear.type, [&]<class T>(T) {
    return launch_in_decoder<linear_kernel<T>>(thread_for_each(linear.outputs * kWarpThreads),
                                               call.stream, linear, Addresses(call.operands));
  });
}

cudaError_t run(const op::NormedLinear& linear, const Call& call) {
  return with_half_type(linear.type, [&]<class T>(T) {
    return launch_in_decoder<normed_linear_kernel<T>>(
        thread_for_each(linear.outputs * kWarpThreads), call.stream, linear,
        Addresses(call.operands));
  });
}

}  // namespace gpuscope::cuda::kernels
