#include "bench/backends/cuda/kernels/hopper/tensor_copy.cuh"

namespace gpuscope::cuda::kernels::hopper {
namespace {

using Encoder = decltype(&cuTensorMapEncodeTiled);

// Through the runtime, since a backend must load where there is no driver to link against. Before
// 12.5 a runtime can only ask for its own version, which an older driver refuses.
Encoder find_encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const cudaError_t status = cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function,
                                                              12000, cudaEnableDefault);
#else
  const cudaError_t status =
      cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
  if (status != cudaSuccess) {
    static_cast<void>(cudaGetLastError());
    return nullptr;
  }
  return reinterpret_cast<Encoder>(function);
}

Encoder encoder() {
  static const Encoder kEncoder = find_encoder();
  return kEncoder;
}

}  // namespace

bool can_map_rows() { return encoder() != nullptr; }

cudaError_t map_rows(CUtensorMap& map, Matrix matrix, int tile_rows) {
  const cuuint64_t sizes[]{static_cast<cuuint64_t>(matrix.columns),
                           static_cast<cuuint64_t>(matrix.rows)};
  const cuuint64_t row_bytes = static_cast<cuuint64_t>(matrix.row_stride) * sizeof(__half);
  const cuuint32_t tile[]{kRowValues, static_cast<cuuint32_t>(tile_rows)};
  const cuuint32_t steps[]{1, 1};
  const CUresult result = encoder()(
      &map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2,
      const_cast<void*>(matrix.values),  // NOLINT(*-const-cast): one kind of map reads and writes.
      sizes, &row_bytes, tile, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
      CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue;
}

}  // namespace gpuscope::cuda::kernels::hopper
