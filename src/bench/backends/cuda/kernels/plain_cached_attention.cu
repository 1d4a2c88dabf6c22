#include "bench/backends/cuda/kernels/attention.cuh"
#include "bench/backends/cuda/kernels/layers.hpp"

// One query against a cache, in builds without the instructions of mma.cuh. A block takes a stretch
// of one key head's keys, for all the heads that share it, so the cache is read once and even one
// sequence fills the card. A second kernel joins the stretches. For each head and stretch, the
// scratch memory holds the weighted sum of the values, the highest score, and the sum of the
// weights.
namespace gpuscope::cuda::kernels {
namespace {

constexpr int kStretchKeys = 64;
constexpr int kGroup = kMostHeadsOnAKey;
constexpr int kStretchThreads = kGroup * kWarpThreads;

struct Stretches {
  int count;
  int group;  // The heads that share a key head.
  float scale;
};

__device__ int keys_in_use(const Addresses& data) {
  return static_cast<int>(element<float>(data.in[3], 0)) + 1;
}

// Turns one head's scores into weights, with a warp. Returns the highest score and their sum.
__device__ float2 weigh(float* scores) {
  static_assert(kStretchKeys == 2 * kWarpThreads);
  float& first = scores[threadIdx.x % kWarpThreads];
  float& second = scores[threadIdx.x % kWarpThreads + kWarpThreads];
  const float highest = lanes_max(fmaxf(first, second));
  first = __expf(first - highest);
  second = __expf(second - highest);
  return {highest, lanes_sum(first + second)};
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kStretchThreads)
    stretch_kernel(op::Attention attention, Stretches stretches, Addresses data, float* scratch) {
  // A team of lanes takes a key at a time, a pack to a lane.
  constexpr int kTeamLanes = kWidth / kPack;
  constexpr int kTeams = kStretchThreads / kTeamLanes;
  constexpr int kTeamKeys = kStretchKeys / kTeams;
  __shared__ float scores[kGroup][kStretchKeys];
  __shared__ Pack sums[kTeams][kGroup][kTeamLanes];
  await_previous_kernel();

  const int thread = static_cast<int>(threadIdx.x);
  const int stretch = static_cast<int>(blockIdx.x) % stretches.count;
  const int key_heads = static_cast<int>(attention.key_heads);
  const int key_head = static_cast<int>(blockIdx.x) / stretches.count % key_heads;
  const int sequence = static_cast<int>(blockIdx.x) / stretches.count / key_heads;
  const int keys = keys_in_use(data) - stretch * kStretchKeys;
  if (keys <= 0) {
    return;
  }
  const int team = thread / kTeamLanes;
  const int column = thread % kTeamLanes;
  Stored<T> k[kTeamKeys];
  Stored<T> v[kTeamKeys];
#pragma unroll
  for (int slot = 0; slot < kTeamKeys; ++slot) {
    const int key = stretch * kStretchKeys + min(slot * kTeams + team, keys - 1);
    const std::int64_t pack = pack_at(attention.key_strides, sequence, key_head, key) + column;
    k[slot] = fetch<T>(data.in[1], pack);
    v[slot] = fetch<T>(data.in[2], pack);
  }

  const int first_head = key_head * stretches.group;
  for (int head = 0; head < stretches.group; ++head) {
    const Pack q = load<T>(
        data.in[0], pack_at(attention.query_strides, sequence, first_head + head, 0) + column);
#pragma unroll
    for (int slot = 0; slot < kTeamKeys; ++slot) {
      const float score = lanes_sum<kTeamLanes>(dot(q, widen(k[slot]), 0)) * stretches.scale;
      if (column == 0) {
        scores[head][slot * kTeams + team] = slot * kTeams + team < keys ? score : kNoScore;
      }
    }
  }
  __syncthreads();

  const auto record_of = [&](int head) {
    return scratch +
           ((sequence * attention.heads + first_head + head) * stretches.count + stretch) *
               (kWidth + 2);
  };
  if (const int head = thread / kWarpThreads; head < stretches.group) {
    const float2 totals = weigh(scores[head]);
    if (thread % kWarpThreads == 0) {
      record_of(head)[kWidth] = totals.x;
      record_of(head)[kWidth + 1] = totals.y;
    }
  }
  __syncthreads();

  for (int head = 0; head < stretches.group; ++head) {
    Pack sum{};
#pragma unroll
    for (int slot = 0; slot < kTeamKeys; ++slot) {
      const Pack value = widen(v[slot]);
#pragma unroll
      for (int i = 0; i < kPack; ++i) {
        sum[i] = fmaf(scores[head][slot * kTeams + team], value[i], sum[i]);
      }
    }
    sums[team][head][column] = sum;
  }
  __syncthreads();
  for (int index = thread; index < stretches.group * kWidth; index += kStretchThreads) {
    float total = 0;
#pragma unroll
    for (const auto& of_team : sums) {
      total += of_team[index / kWidth][index % kWidth / kPack][index % kPack];
    }
    record_of(index / kWidth)[index % kWidth] = total;
  }
}

// A block for each head, and a thread for each of its values.
template <class T, int kWidth>
__global__ void join_stretches_kernel(op::Attention attention, Stretches stretches, Addresses data,
                                      const float* scratch) {
  await_previous_kernel();
  const int used = (keys_in_use(data) + kStretchKeys - 1) / kStretchKeys;
  const float* record = scratch + std::int64_t{blockIdx.x} * stretches.count * (kWidth + 2);
  float highest = kNoScore;
  float weights = 0;
  float sum = 0;
#pragma unroll 8
  for (int stretch = 0; stretch < used; ++stretch, record += kWidth + 2) {
    const float higher = fmaxf(highest, record[kWidth]);
    const float old_factor = __expf(highest - higher);
    const float new_factor = __expf(record[kWidth] - higher);
    weights = weights * old_factor + record[kWidth + 1] * new_factor;
    sum = sum * old_factor + record[threadIdx.x] * new_factor;
    highest = higher;
  }
  const std::int64_t first = kPack * pack_at(attention.out_strides, blockIdx.x / attention.heads,
                                             blockIdx.x % attention.heads, 0);
  set_element<T>(data.out, first + threadIdx.x, sum / weights);
}

}  // namespace

std::int64_t plain_scratch_floats(const op::Attention& attention) {
  return attention.batch * attention.heads * divide_up(attention.keys, kStretchKeys) *
         (attention.head_dim + 2);
}

cudaError_t attend_to_cache_plainly(const op::Attention& attention, const Call& call) {
  const Stretches stretches{static_cast<int>(divide_up(attention.keys, kStretchKeys)),
                            static_cast<int>(attention.heads / attention.key_heads),
                            1 / sqrtf(static_cast<float>(attention.head_dim))};
  const Addresses data(call.operands);
  return with_head_type(attention, [&]<class T, class Width>(T, Width) {
    return first_failure(
        {launch_early<stretch_kernel<T, Width::value>>(
             {attention.batch * attention.key_heads * stretches.count, kStretchThreads},
             call.stream, attention, stretches, data, call.scratch),
         launch_early<join_stretches_kernel<T, Width::value>>(
             {attention.batch * attention.heads, Width::value}, call.stream, attention, stretches,
             data, call.scratch)});
  });
}

}  // namespace gpuscope::cuda::kernels
