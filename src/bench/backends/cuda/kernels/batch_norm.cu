#include "bench/backends/cuda/kernels/batch_norm.cuh"

// Each direction is three kernels: blocks add up their rows, a block for each eight channels adds
// up the blocks, and a last pass writes the result. No sum uses atomics, so results repeat to the
// bit.
namespace gpuscope::cuda::kernels {
namespace {

constexpr int kNormBlocksPerProcessor = 4;
constexpr int kGradientBlocksOnAProcessor = 2;

struct Sizes {
  int packs;
  int columns;  // Packs in a row.
  int channels;
  int blocks;
  float rows;
};

Sizes sizes_of(const op::BatchNorm& norm, int processors,
               int per_processor = kNormBlocksPerProcessor) {
  const std::int64_t packs = norm.rows * norm.channels / kPack;
  const std::int64_t blocks = std::min<std::int64_t>(
      divide_up(packs, std::int64_t{2} * kBlockThreads), std::int64_t{per_processor} * processors);
  return {static_cast<int>(packs), static_cast<int>(norm.channels / kPack),
          static_cast<int>(norm.channels), static_cast<int>(blocks), static_cast<float>(norm.rows)};
}

// Backwards starts at the end, which the pass before has left in L2.
enum class Direction : std::uint8_t { forwards, backwards };

// Gives `use` each of the thread's packs, with what `read` fetched for it. Several are fetched
// before the first is used: one at a time would leave the memory waiting.
template <int kInFlight, Direction kDirection, class Read, class Use>
__device__ void for_own_packs(const Sizes& sizes, const Read& read, const Use& use) {
  const auto step = static_cast<int>(thread_count());
  const auto first = static_cast<int>(thread_index());
  const int count = (sizes.packs - first + step - 1) / step;
  const auto pack_of = [&](int turn) {
    return first + step * (kDirection == Direction::forwards ? turn : count - 1 - turn);
  };
#pragma unroll 1
  for (int turn = 0; turn < count; turn += kInFlight) {
    decltype(read(0)) fetched[kInFlight];
#pragma unroll
    for (int slot = 0; slot < kInFlight; ++slot) {
      fetched[slot] = read(pack_of(min(turn + slot, count - 1)));
    }
#pragma unroll
    for (int slot = 0; slot < kInFlight; ++slot) {
      if (turn + slot < count) {
        use(pack_of(turn + slot), fetched[slot]);
      }
    }
  }
}

// Zeros, unless it is `wanted`.
template <class T>
__device__ Stored<T> fetch_if(bool wanted, const void* tensor, int pack) {
  uint4 word{};
  if (wanted) {
    word = static_cast<const uint4*>(tensor)[pack];
  }
  return fetch<T>(&word, 0);
}

constexpr int kQuads = 2 * kPack / 4;  // The float4s of a column's two sums.

__device__ void add_quad(float4& sum, const float4& more) {
  sum = {sum.x + more.x, sum.y + more.y, sum.z + more.z, sum.w + more.w};
}

// Over the lanes that are a multiple of `distance` apart.
__device__ float4 lanes_sum_by(float4 quad, int distance) {
  for (; distance < kWarpThreads; distance *= 2) {
    add_quad(quad,
             {__shfl_xor_sync(~0U, quad.x, distance), __shfl_xor_sync(~0U, quad.y, distance),
              __shfl_xor_sync(~0U, quad.z, distance), __shfl_xor_sync(~0U, quad.w, distance)});
  }
  return quad;
}

// The scratch memory is [columns, blocks, 8 channels, 2], so that a block writes whole sectors.
__device__ void save_block_sums(const Sizes& sizes, const Pack& first, const Pack& second,
                                float* scratch) {
  __shared__ float4 parts[kQuads][kBlockThreads + 2];  // Padded against bank conflicts.
  const int thread = static_cast<int>(threadIdx.x);
#pragma unroll
  for (int quad = 0; quad < kQuads; ++quad) {
    const int i = 2 * quad;
    parts[quad][thread] =
        lanes_sum_by({first[i], second[i], first[i + 1], second[i + 1]}, sizes.columns);
  }
  __syncthreads();
  for (int index = thread; index < kQuads * sizes.columns; index += kBlockThreads) {
    const int column = index / kQuads;
    float4 total{};
    for (int part = column; part < kBlockThreads; part += max(sizes.columns, kWarpThreads)) {
      add_quad(total, parts[index % kQuads][part]);
    }
    const int place = column * sizes.blocks + static_cast<int>(blockIdx.x);
    reinterpret_cast<float4*>(scratch)[kQuads * place + index % kQuads] = total;
  }
}

// By a block for each column. Its first eight threads get their channels' sums.
__device__ float2 sum_blocks(const Sizes& sizes, const float* scratch) {
  constexpr int kInFlight = 9;
  __shared__ float4 of_warps[kBlockThreads / kWarpThreads][kQuads];
  const int thread = static_cast<int>(threadIdx.x);
  const int count = kQuads * sizes.blocks;
  const unsigned start = blockIdx.x * count;
  const float4* const quads = reinterpret_cast<const float4*>(scratch) + start;
  float4 total{};
  for (int first = thread; first < count; first += kInFlight * kBlockThreads) {
    float4 fetched[kInFlight];
#pragma unroll
    for (int slot = 0; slot < kInFlight; ++slot) {
      const int index = first + slot * kBlockThreads;
      fetched[slot] = index < count ? quads[index] : float4{};
    }
#pragma unroll
    for (const float4& quad : fetched) {
      add_quad(total, quad);
    }
  }
  total = lanes_sum_by(total, kQuads);
  if (thread % kWarpThreads < kQuads) {
    of_warps[thread / kWarpThreads][thread % kWarpThreads] = total;
  }
  __syncthreads();
  total = {};
#pragma unroll
  for (const auto& of_warp : of_warps) {
    add_quad(total, of_warp[thread % kPack / 2]);
  }
  return thread % 2 == 0 ? float2{total.x, total.y} : float2{total.z, total.w};
}

__device__ int own_channel() { return static_cast<int>(blockIdx.x * kPack + threadIdx.x); }

// Sums are taken about the first row, because E[x²] - mean² cancels when the mean is far from 0.
template <class T>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerProcessor)
    moments_kernel(Sizes sizes, Addresses data, float* scratch) {
  await_previous_kernel();
  const Pack origin = load<T>(data.in[0], own_column(sizes.columns));
  Pack sums{};
  Pack squares{};
  const auto read = [&](int pack) { return fetch<T>(data.in[0], pack); };
  for_own_packs<4, Direction::forwards>(sizes, read, [&](int /*pack*/, const Stored<T>& stored) {
    const Pack x = widen(stored);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float distance = x[i] - origin[i];
      sums[i] += distance;
      squares[i] = fmaf(distance, distance, squares[i]);
    }
  });
  save_block_sums(sizes, sums, squares, scratch);
}

template <class T>
__global__ void statistics_kernel(Sizes sizes, Addresses data, const float* scratch) {
  await_previous_kernel();
  const float2 sums = sum_blocks(sizes, scratch);
  if (threadIdx.x < kPack) {
    const int channel = own_channel();
    const float distance = sums.x / sizes.rows;
    const float mean = element<T>(data.in[0], channel) + distance;
    const float variance = fmaxf(0, sums.y / sizes.rows - distance * distance);
    float* const batch = static_cast<float*>(data.more_out[0]) + channel;
    float* const running = static_cast<float*>(data.more_out[1]) + channel;
    batch[0] = mean;
    batch[sizes.channels] = variance;
    running[0] += op::BatchNorm::kMomentum * (mean - running[0]);
    running[sizes.channels] += op::BatchNorm::kMomentum *
                               (variance * sizes.rows / (sizes.rows - 1) - running[sizes.channels]);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, kNormBlocksPerProcessor)
    normalise_kernel(op::BatchNorm norm, Sizes sizes, Addresses data) {
  await_previous_kernel();
  const Affine affine(sizes.columns, data.more_out[0], data.in[1], data.in[2]);
  const float lowest = norm.relu ? 0 : -INFINITY;
  struct Inputs {
    Stored<T> x;
    Stored<T> residual;
  };
  const auto read = [&](int pack) {
    return Inputs{fetch<T>(data.in[0], pack), fetch_if<T>(norm.residual, data.in[3], pack)};
  };
  for_own_packs<2, Direction::backwards>(sizes, read, [&](int pack, const Inputs& inputs) {
    Pack y = widen(inputs.x);
    const Pack residual = widen(inputs.residual);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      // Not fmaxf, which would turn a NaN into 0.
      const float value = affine.apply(y[i], i) + residual[i];
      y[i] = value < lowest ? lowest : value;
    }
    store<T>(data.out, pack, y);
  });
}

template <class T>
struct GradientInputs {
  Stored<T> x;
  Stored<T> dy;
  Stored<T> more_dy;
  Stored<T> y;
};

// What makes up dz, the gradient of the norm's own result.
struct Parts {
  bool two = false;
  bool relu_by_y = false;
  bool relu_by_x = false;  // Without a residual, x tells the same, which saves reading y.
};

Parts parts_of(const op::BatchNormGradient& gradient, bool by_y) {
  return {gradient.two_parts, gradient.forward.relu && by_y, gradient.forward.relu && !by_y};
}

template <class T>
__device__ GradientInputs<T> read_inputs(Parts parts, const Addresses& data, int pack) {
  return {fetch<T>(data.in[1], pack), fetch<T>(data.in[0], pack),
          fetch_if<T>(parts.two, data.in[6], pack), fetch_if<T>(parts.relu_by_y, data.in[5], pack)};
}

template <class T>
__device__ Pack gradient_before_relu(Parts parts, const Affine& affine,
                                     const GradientInputs<T>& inputs) {
  Pack dz = widen(inputs.dy);
  add(dz, widen(inputs.more_dy));
  if (parts.relu_by_y || parts.relu_by_x) {
    const Pack x = widen(inputs.x);
    const Pack y = widen(inputs.y);
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      const float value =
          parts.relu_by_y ? y[i] : static_cast<float>(static_cast<T>(affine.apply(x[i], i)));
      dz[i] = value > 0 ? dz[i] : 0;
    }
  }
  return dz;
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, kGradientBlocksOnAProcessor)
    gradient_sums_kernel(Parts parts, bool residual, Sizes sizes, Addresses data, float* scratch) {
  await_previous_kernel();
  const Affine affine(sizes.columns, data.in[4], data.in[2], data.in[3]);
  Pack along_scale{};
  Pack along_shift{};
  const auto read = [&](int pack) { return read_inputs<T>(parts, data, pack); };
  for_own_packs<2, Direction::forwards>(
      sizes, read, [&](int pack, const GradientInputs<T>& inputs) {
        const Pack x = widen(inputs.x);
        const Pack dz = gradient_before_relu(parts, affine, inputs);
        if (residual) {
          store<T>(data.more_out[2], pack, dz);
        }
        add(along_shift, dz);
#pragma unroll
        for (int i = 0; i < kPack; ++i) {
          along_scale[i] = fmaf(dz[i], x[i] - affine.mean[i], along_scale[i]);
        }
      });
  save_block_sums(sizes, along_scale, along_shift, scratch);
}

__global__ void parameter_gradients_kernel(Sizes sizes, Addresses data, const float* scratch) {
  await_previous_kernel();
  const float2 sums = sum_blocks(sizes, scratch);
  if (threadIdx.x < kPack) {
    const int channel = own_channel();
    const float variance = element<float>(data.in[4], sizes.channels + channel);
    set_element<float>(data.more_out[0], channel, sums.x * rsqrtf(variance + op::kNormEpsilon));
    set_element<float>(data.more_out[1], channel, sums.y);
  }
}

template <class T>
__global__ void __launch_bounds__(kBlockThreads, kGradientBlocksOnAProcessor)
    input_gradient_kernel(Parts parts, Sizes sizes, Addresses data) {
  await_previous_kernel();
  const Affine affine(sizes.columns, data.in[4], data.in[2], data.in[3]);
  const InputGradient dx(sizes.columns, sizes.rows, affine, data);
  const auto read = [&](int pack) { return read_inputs<T>(parts, data, pack); };
  for_own_packs<2, Direction::backwards>(
      sizes, read, [&](int pack, const GradientInputs<T>& inputs) {
        store<T>(data.out, pack,
                 dx.of(gradient_before_relu(parts, affine, inputs), widen(inputs.x)));
      });
}

}  // namespace

std::int64_t scratch_floats(const op::BatchNorm& norm, int processors) {
  return 2 * norm.channels * sizes_of(norm, processors).blocks;
}

cudaError_t queue_statistics(const op::BatchNorm& norm, const Call& call) {
  const Sizes sizes = sizes_of(norm, call.processors);
  const Addresses data(call.operands);
  return with_half_type(norm.type, [&]<class T>(T) {
    return first_failure(
        {launch_early<moments_kernel<T>>({sizes.blocks, kBlockThreads}, call.stream, sizes, data,
                                         call.scratch),
         launch_early<statistics_kernel<T>>({sizes.columns, kBlockThreads}, call.stream, sizes,
                                            data, call.scratch)});
  });
}

cudaError_t queue_parameter_gradients(const op::BatchNormGradient& gradient, bool by_y,
                                      const Call& call) {
  const op::BatchNorm& norm = gradient.forward;
  const Sizes sizes = sizes_of(norm, call.processors, kGradientBlocksOnAProcessor);
  const Addresses data(call.operands);
  return with_half_type(norm.type, [&]<class T>(T) {
    return first_failure(
        {launch_early<gradient_sums_kernel<T>>({sizes.blocks, kBlockThreads}, call.stream,
                                               parts_of(gradient, by_y), norm.residual, sizes, data,
                                               call.scratch),
         launch_early<parameter_gradients_kernel>({sizes.columns, kBlockThreads}, call.stream,
                                                  sizes, data, call.scratch)});
  });
}

cudaError_t run(const op::BatchNorm& norm, const Call& call) {
  const Sizes sizes = sizes_of(norm, call.processors);
  return with_half_type(norm.type, [&]<class T>(T) {
    return first_failure(
        {queue_statistics(norm, call),
         launch_early<normalise_kernel<T>>({sizes.blocks, kBlockThreads}, call.stream, norm, sizes,
                                           Addresses(call.operands))});
  });
}

cudaError_t run(const op::BatchNormGradient& gradient, const Call& call) {
  const op::BatchNorm& norm = gradient.forward;
  const Sizes sizes = sizes_of(norm, call.processors, kGradientBlocksOnAProcessor);
  Addresses data(call.operands);
  Parts parts = parts_of(gradient, false);
  // The residual's gradient is dz itself, so then its parts need not be read again.
  if (norm.residual) {
    data.in[0] = data.more_out[2];
    parts = {};
  }
  return with_half_type(norm.type, [&]<class T>(T) {
    return first_failure({queue_parameter_gradients(gradient, norm.residual, call),
                          launch_early<input_gradient_kernel<T>>({sizes.blocks, kBlockThreads},
                                                                 call.stream, parts, sizes, data)});
  });
}

}  // namespace gpuscope::cuda::kernels
