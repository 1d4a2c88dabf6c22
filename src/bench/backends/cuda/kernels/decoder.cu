#include "bench/backends/cuda/kernels/layers.hpp"
#include "bench/backends/cuda/kernels/pack.cuh"

namespace gpuscope::cuda::kernels {
namespace {

constexpr int kSamplingThreads = 1024;

// A thread for each pair of values that turn together.
template <class T>
__global__ void rotate_kernel(op::RotateAndCache rotate, int all_heads, Addresses data) {
  const auto half = static_cast<int>(rotate.head_dim / 2);
  const auto pair = static_cast<int>(thread_index());
  const int i = pair % half;
  const int head = pair / half % all_heads;
  const int row = pair / half / all_heads;
  const auto tokens = static_cast<int>(rotate.tokens);
  const float frequency = powf(static_cast<float>(op::RotateAndCache::kBase),
                               -static_cast<float>(i) / static_cast<float>(half));
  await_previous_kernel();
  if (row >= rotate.batch * tokens) {
    return;
  }
  const int position = static_cast<int>(element<float>(data.in[1], 0)) + row % tokens;
  const std::int64_t from = (std::int64_t{row} * all_heads + head) * rotate.head_dim + i;
  const float first = element<T>(data.in[0], from);
  const float second = element<T>(data.in[0], from + half);

  const bool is_value = head >= rotate.heads + rotate.key_heads;
  float sine = 0;
  float cosine = 1;
  if (!is_value) {
    sincosf(static_cast<float>(position) * frequency, &sine, &cosine);
  }
  void* to = data.out;
  std::int64_t vector = row * rotate.heads + head;
  if (head >= rotate.heads) {
    to = is_value ? data.more_out[1] : data.more_out[0];
    const std::int64_t key_head = head - rotate.heads - (is_value ? rotate.key_heads : 0);
    vector = (row / tokens * rotate.key_heads + key_head) * rotate.capacity + position;
  }
  set_element<T>(to, vector * rotate.head_dim + i, first * cosine - second * sine);
  set_element<T>(to, vector * rotate.head_dim + half + i, second * cosine + first * sine);
}

template <class T>
__global__ void swiglu_kernel(op::SwiGlu gate, Addresses data) {
  await_previous_kernel();
  const auto columns = static_cast<int>(gate.columns / kPack);
  const auto pack = static_cast<int>(thread_index());
  if (pack < gate.rows * columns) {
    const int from = pack + pack / columns * columns;
    Pack y = load<T>(data.in[0], from);
    const Pack up = load<T>(data.in[0], from + columns);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      y[i] = swiglu(y[i], up[i]);
    }
    store<T>(data.out, pack, y);
  }
}

__global__ void embedding_kernel(op::Embedding embedding, Addresses data) {
  await_previous_kernel();
  const std::int64_t columns = embedding.columns / kPack;
  const std::int64_t pack = thread_index();
  if (pack < embedding.rows * columns) {
    const auto token = static_cast<std::int64_t>(element<float>(data.in[1], pack / columns));
    static_cast<uint4*>(data.out)[pack] =
        static_cast<const uint4*>(data.in[0])[token * columns + pack % columns];
  }
}

// The largest value of the block, in every thread.
__device__ float block_max(float value) {
  __shared__ float maxima[kSamplingThreads / kWarpThreads];
  value = lanes_max(value);
  __syncthreads();
  if (threadIdx.x % kWarpThreads == 0) {
    maxima[threadIdx.x / kWarpThreads] = value;
  }
  __syncthreads();
  return lanes_max(maxima[threadIdx.x % kWarpThreads]);
}

// A block for each sequence. Logits that are all NaN give token 0, never one outside the table.
template <class T>
__global__ void __launch_bounds__(kSamplingThreads)
    next_token_kernel(op::NextToken next, Addresses data) {
  await_previous_kernel();
  const std::int64_t packs = next.vocabulary / kPack;
  float best = -INFINITY;
  float token = 0;
#pragma unroll 4
  for (std::int64_t pack = threadIdx.x; pack < packs; pack += kSamplingThreads) {
    const Pack logits = load<T>(data.in[0], blockIdx.x * packs + pack);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      if (logits[i] > best) {
        best = logits[i];
        token = static_cast<float>(static_cast<int>(pack) * kPack + i);
      }
    }
  }
  const bool holds_best = best == block_max(best);
  const float first_token = -block_max(holds_best ? -token : -INFINITY);
  if (threadIdx.x == 0) {
    set_element<float>(data.out, blockIdx.x, first_token);
    if (blockIdx.x == 0) {
      *static_cast<float*>(data.more_out[0]) += static_cast<float>(next.advance);
    }
  }
}

}  // namespace

cudaError_t run(const op::RotateAndCache& rotate, const Call& call) {
  const std::int64_t pairs =
      rotate.batch * rotate.tokens * rotate.all_heads() * rotate.head_dim / 2;
  return with_half_type(rotate.type, [&]<class T>(T) {
    return launch_in_decoder<rotate_kernel<T>>(thread_for_each(pairs), call.stream, rotate,
                                               static_cast<int>(rotate.all_heads()),
                                               Addresses(call.operands));
  });
}

cudaError_t run(const op::SwiGlu& gate, const Call& call) {
  return with_half_type(gate.type, [&]<class T>(T) {
    return launch_early<swiglu_kernel<T>>(thread_for_each(gate.rows * gate.columns / kPack),
                                          call.stream, gate, Addresses(call.operands));
  });
}

cudaError_t run(const op::Embedding& embedding, const Call& call) {
  return launch_early<embedding_kernel>(thread_for_each(embedding.rows * embedding.columns / kPack),
                                        call.stream, embedding, Addresses(call.operands));
}

cudaError_t run(const op::NextToken& next, const Call& call) {
  return with_half_type(next.type, [&]<class T>(T) {
    return launch_early<next_token_kernel<T>>({next.rows, kSamplingThreads}, call.stream, next,
                                              Addresses(call.operands));
  });
}

}  // namespace gpuscope::cuda::kernels
