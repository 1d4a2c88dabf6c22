#pragma once

#include <cuda.h>

#include "bench/backends/cuda/kernels/hopper/warpgroup.cuh"

// Hopper's copy engine (TMA), which moves tiles between an fp16 matrix and WarpRows.
namespace gpuscope::cuda::kernels::hopper {

struct Matrix {
  const void* values = nullptr;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = columns;
};

// Whether the driver offers what map_rows() needs.
bool can_map_rows();

// A tile is `tile_rows` × kRowValues. Rows past the matrix's end are read as zeros, and are not
// written.
[[nodiscard]] cudaError_t map_rows(CUtensorMap& map, Matrix matrix, int tile_rows);

// NOLINTBEGIN(misc-unused-parameters, misc-const-correctness): only the assembly uses them.
// Counts arrivals, and the bytes of copies. Its phases alternate.
// NOLINTBEGIN(readability-make-member-function-const, bugprone-infinite-loop): the assembly writes.
class Barrier {
 public:
  __device__ void reset(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrivals));
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  __device__ void arrive_and_expect(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(bytes)
                 : "memory");
  }
  // For the end of a phase, which is the current one or the one before.
  __device__ void wait(unsigned phase) {
    for (unsigned ended = 0; ended == 0;) {
      asm volatile(
          "{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; "
          "selp.u32 %0, 1, 0, p;}"
          : "=r"(ended)
          : "r"(address()), "r"(phase % 2)
          : "memory");
    }
  }
  __device__ unsigned address() const { return shared_address(&state_); }

 private:
  std::uint64_t state_;
};
// NOLINTEND(readability-make-member-function-const, bugprone-infinite-loop)

__device__ inline void prefetch_map(const CUtensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

__device__ inline void load_rows(WarpRows* to, const CUtensorMap& map, int row, int column,
                                 const Barrier& arrived) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%2, %3}], [%4];" ::"r"(shared_address(to)),
      "l"(&map), "r"(column), "r"(row), "r"(arrived.address())
      : "memory");
}

// Orders this thread's loads and stores of shared memory before what the copy engine does next. A
// barrier alone does not.
__device__ inline void fence_before_copies() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// By a whole warp, of rows that it has written. The map's tiles have kWarpRows.
template <class RowsOf>
__device__ void store_rows(const CUtensorMap& map, int row, int column, int tiles,
                           const RowsOf& rows_of) {
  fence_before_copies();
  __syncwarp();
  if (is_elected()) {
    for (int tile = 0; tile < tiles; ++tile) {
      asm volatile(
          "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
          "r"(column + tile * kRowValues), "r"(row), "r"(shared_address(rows_of(tile)))
          : "memory");
    }
    asm volatile("cp.async.bulk.commit_group;");
  }
}

// After this the warp may write those rows again, or end.
__device__ inline void await_stores() {
  if (is_elected()) {
    asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
  }
  __syncwarp();
}
// NOLINTEND(misc-unused-parameters, misc-const-correctness)

// A ring of stages in shared memory, through which numbered tiles pass in order.
template <class Stage, unsigned kStages, int kGroups>
class Pipeline {
 public:
  // By the whole block.
  __device__ void reset() {
    if (threadIdx.x < kStages) {
      full_[threadIdx.x].reset(1);
      free_[threadIdx.x].reset(kGroups * kGroupWarps);
    }
    __syncthreads();
  }

  __device__ Stage& stage(unsigned tile) { return stages_[tile % kStages]; }
  __device__ const Barrier& arrival(unsigned tile) const { return full_[tile % kStages]; }

  // By the copying thread, which must then load that many bytes.
  __device__ void reserve(unsigned tile, int bytes = sizeof(Stage)) {
    free_[tile % kStages].wait(tile / kStages - 1);
    full_[tile % kStages].arrive_and_expect(bytes);
  }

  // A stage is filled again once every multiplying warp has released it, whether it read the tile
  // or not. A warp that has loaded from the tile itself calls fence_before_copies() first.
  __device__ Stage& await(unsigned tile) {
    full_[tile % kStages].wait(tile / kStages);
    return stage(tile);
  }
  __device__ void release(unsigned tile) {
    __syncwarp();
    if (is_elected()) {
      free_[tile % kStages].arrive();
    }
  }

 private:
  Stage stages_[kStages];
  Barrier full_[kStages];
  Barrier free_[kStages];
};

template <auto kKernel>
bool can_launch() {
  return compiled_for<kKernel>(90) && can_map_rows();
}

// Launches a kernel whose shared memory is one `Shared`.
template <auto kKernel, class Shared, class Problem>
cudaError_t launch_with(Grid grid, cudaStream_t stream, const Problem& problem) {
  grid.shared_bytes = sizeof(Shared);
  const cudaError_t status =
      cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Shared));
  return status == cudaSuccess ? launch_early<kKernel>(grid, stream, problem) : status;
}

template <class Shared>
__device__ Shared& shared_memory() {
  // NOLINTNEXTLINE(*-avoid-non-const-global-variables): the only way to name it.
  extern __shared__ __align__(1024) char bytes[];
  return reinterpret_cast<Shared&>(bytes);
}

}  // namespace gpuscope::cuda::kernels::hopper
