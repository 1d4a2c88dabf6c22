// The fp64 matmul, which oneDNN lacks on CPUs. The operands are packed slab by slab into panels,
// so that the innermost loop reads both in order and keeps a tile of the output in registers.
#include <algorithm>
#include <cstring>

#include "base/errors.hpp"
#include "base/os/pages.hpp"
#include "base/units.hpp"
#include "bench/backends/cpu/kernels.hpp"

namespace gpuscope::cpu {
namespace {

// An operand as lines that run along k: the rows of A, or the columns of B.
struct Lines {
  const double* first = nullptr;
  std::int64_t count = 0;
  std::int64_t line_stride = 0;
  std::int64_t depth_stride = 0;
};

Lines lines_of(const void* matrix, std::int64_t count, std::int64_t k, bool stored_along_k) {
  return {.first = static_cast<const double*>(matrix),
          .count = count,
          .line_stride = stored_along_k ? k : 1,
          .depth_stride = stored_along_k ? 1 : count};
}

// A stretch of k.
struct Slab {
  std::int64_t begin = 0;
  std::int64_t depth = 0;
};

// Deep enough to repay reading and writing a tile, and a panel of A still fits the first cache.
constexpr std::int64_t kSlabDepth = 384;

constexpr std::int64_t kLineDoubles = 8;  // In a cache line.

// Interleaves kWidth lines. Those past the matrix's edge are zeros.
template <std::int64_t kWidth>
void pack_panel(const Lines& lines, std::int64_t first_line, Slab slab, double* panel) {
  const std::int64_t width = std::min(kWidth, lines.count - first_line);
  const double* from =
      lines.first + first_line * lines.line_stride + slab.begin * lines.depth_stride;
  if (width < kWidth) {
    std::fill_n(panel, kWidth * slab.depth, 0.0);
  }
  for (std::int64_t step = 0; step < slab.depth; ++step) {
    if (width == kWidth && lines.line_stride == 1) {
      // Each step lies in another row, too far away for the hardware to foresee.
      for (std::int64_t line = 0; line < kWidth; line += kLineDoubles) {
        __builtin_prefetch(from + 8 * lines.depth_stride + line);
      }
      std::memcpy(panel, from, kWidth * sizeof(double));
    } else {
      for (std::int64_t line = 0; line < width; ++line) {
        panel[line] = from[line * lines.line_stride];
      }
    }
    from += lines.depth_stride;
    panel += kWidth;
  }
}

// One panel of each operand, and where their product goes.
struct PanelPair {
  const double* a = nullptr;
  const double* b = nullptr;
  std::int64_t depth = 0;
  double* out = nullptr;
  std::int64_t out_stride = 0;
  bool adds = false;  // To what earlier slabs gave.
};

// Inlined, so that it is compiled for the instructions of its caller.
template <class Unit>
[[gnu::always_inline]] inline void multiply_tile(const PanelPair& tile) {
  using Vector = Unit::Vector;
  constexpr std::int64_t kDoubles = sizeof(Vector) / sizeof(double);
  constexpr std::int64_t kVectors = Unit::kColumns / kDoubles;
  for (std::int64_t row = 0; row < Unit::kRows; ++row) {
    for (std::int64_t column = 0; column < Unit::kColumns; column += kLineDoubles) {
      __builtin_prefetch(tile.out + row * tile.out_stride + column, 1, 2);
    }
  }
  Vector sums[Unit::kRows][kVectors] = {};
  const auto* b = reinterpret_cast<const Vector*>(tile.b);
  const double* a = tile.a;
#pragma GCC unroll 4
  for (std::int64_t step = 0; step < tile.depth; ++step, a += Unit::kRows, b += kVectors) {
    __builtin_prefetch(a + 32 * Unit::kRows);
#pragma GCC unroll 4
    for (std::int64_t column = 0; column < Unit::kColumns; column += kLineDoubles) {
      __builtin_prefetch(tile.b + (step + 8) * Unit::kColumns + column);
    }
#pragma GCC unroll 8
    for (std::int64_t row = 0; row < Unit::kRows; ++row) {
#pragma GCC unroll 4
      for (std::int64_t part = 0; part < kVectors; ++part) {
        sums[row][part] += a[row] * b[part];
      }
    }
  }
#pragma GCC unroll 8
  for (std::int64_t row = 0; row < Unit::kRows; ++row) {
#pragma GCC unroll 4
    for (std::int64_t part = 0; part < kVectors; ++part) {
      double* const out = tile.out + row * tile.out_stride + part * kDoubles;
      Vector sum{};
      if (tile.adds) {
        std::memcpy(&sum, out, sizeof sum);
      }
      sum += sums[row][part];
      std::memcpy(out, &sum, sizeof sum);
    }
  }
}

// At the matrix's edge the tile is larger than what is left of the output.
template <class Unit>
void multiply_clipped(PanelPair tile, std::int64_t rows, std::int64_t columns) {
  if (rows >= Unit::kRows && columns >= Unit::kColumns) {
    Unit::multiply(tile);
    return;
  }
  double whole[Unit::kRows][Unit::kColumns];
  Unit::multiply({.a = tile.a,
                  .b = tile.b,
                  .depth = tile.depth,
                  .out = &whole[0][0],
                  .out_stride = Unit::kColumns});
  for (std::int64_t row = 0; row < std::min(rows, Unit::kRows); ++row) {
    double* const out = tile.out + row * tile.out_stride;
    for (std::int64_t column = 0; column < std::min(columns, Unit::kColumns); ++column) {
      out[column] = whole[row][column] + (tile.adds ? out[column] : 0);
    }
  }
}

template <class Unit>
void multiply_packed(const op::Gemm& gemm, const Operands& operands, double* scratch) {
  const Lines a = lines_of(operands.in[0], gemm.m, gemm.k, !gemm.a_transposed);
  const Lines b = lines_of(operands.in[1], gemm.n, gemm.k, gemm.b_transposed);
  auto* const out = static_cast<double*>(operands.out);
  double* const b_panels = scratch;
  double* const a_panels = scratch + round_up(gemm.n, Unit::kColumns) * kSlabDepth;
#pragma omp parallel default(none) firstprivate(a, b, out, a_panels, b_panels) shared(gemm)
  for (std::int64_t begin = 0; begin < gemm.k; begin += kSlabDepth) {
    const Slab slab{.begin = begin, .depth = std::min(+kSlabDepth, gemm.k - begin)};
#pragma omp for schedule(static) nowait
    for (std::int64_t row = 0; row < a.count; row += Unit::kRows) {
      pack_panel<Unit::kRows>(a, row, slab, a_panels + row * slab.depth);
    }
#pragma omp for schedule(static)
    for (std::int64_t column = 0; column < b.count; column += Unit::kColumns) {
      pack_panel<Unit::kColumns>(b, column, slab, b_panels + column * slab.depth);
    }
    // A block of B stays in the second cache while several panels of A pass.
    constexpr std::int64_t kBlockColumns = Unit::kBlockColumns;
#pragma omp for collapse(2) schedule(dynamic, 8)
    for (std::int64_t block = 0; block < b.count; block += kBlockColumns) {
      for (std::int64_t row = 0; row < a.count; row += Unit::kRows) {
        const std::int64_t end = std::min(b.count, block + kBlockColumns);
        for (std::int64_t column = block; column < end; column += Unit::kColumns) {
          multiply_clipped<Unit>({.a = a_panels + row * slab.depth,
                                  .b = b_panels + column * slab.depth,
                                  .depth = slab.depth,
                                  .out = out + row * b.count + column,
                                  .out_stride = b.count,
                                  .adds = begin > 0},
                                 a.count - row, end - column);
        }
      }
    }
  }
}

template <class Unit>
Kernel packed_kernel(const op::Gemm& gemm) {
  // Not the backend's workspace: a case's memory does not count oneDNN's panels for fp32 either.
  const std::shared_ptr<void> scratch =
      os::map_pages((round_up(gemm.m, Unit::kRows) + round_up(gemm.n, Unit::kColumns)) *
                    kSlabDepth * bytes_of(ElementType::fp64));
  return {.implementation = Unit::kName, .launch = [gemm, scratch](const Operands& operands) {
            multiply_packed<Unit>(gemm, operands, static_cast<double*>(scratch.get()));
          }};
}

// A tile takes three quarters of the registers, and the operands the rest.
#ifdef __x86_64__
struct Avx512Unit {
  using Vector [[gnu::vector_size(64), gnu::may_alias]] = double;
  static constexpr const char* kName = "gpuscope packed matmul, AVX-512";
  static constexpr std::int64_t kRows = 8;
  static constexpr std::int64_t kColumns = 24;
  static constexpr std::int64_t kBlockColumns = 6 * kColumns;
  [[gnu::target("avx512f")]] static void multiply(const PanelPair& tile) {
    multiply_tile<Avx512Unit>(tile);
  }
};

struct Avx2Unit {
  using Vector [[gnu::vector_size(32), gnu::may_alias]] = double;
  static constexpr const char* kName = "gpuscope packed matmul, AVX2";
  static constexpr std::int64_t kRows = 6;
  static constexpr std::int64_t kColumns = 8;
  static constexpr std::int64_t kBlockColumns = 12 * kColumns;
  [[gnu::target("avx2,fma")]] static void multiply(const PanelPair& tile) {
    multiply_tile<Avx2Unit>(tile);
  }
};
#else
struct NeonUnit {
  using Vector [[gnu::vector_size(16), gnu::may_alias]] = double;
  static constexpr const char* kName = "gpuscope packed matmul, Neon";
  static constexpr std::int64_t kRows = 6;
  static constexpr std::int64_t kColumns = 8;
  static constexpr std::int64_t kBlockColumns = 12 * kColumns;
  static void multiply(const PanelPair& tile) { multiply_tile<NeonUnit>(tile); }
};
#endif

}  // namespace

std::vector<Kernel> fp64_kernels(const op::Gemm& gemm) {
  std::vector<Kernel> kernels;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) {
    kernels.push_back(packed_kernel<Avx512Unit>(gemm));
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    kernels.push_back(packed_kernel<Avx2Unit>(gemm));
  }
#else
  kernels.push_back(packed_kernel<NeonUnit>(gemm));
#endif
  // A plain loop's speed would say nothing about the CPU.
  if (kernels.empty()) {
    throw Unsupported("on a CPU, fp64 matmuls need AVX2 or AVX-512");
  }
  return kernels;
}

}  // namespace gpuscope::cpu
