#include <bit>
#include <numeric>

#include "base/overloaded.hpp"
#include "base/units.hpp"
#include "bench/backends/backend_test.hpp"
#include "bench/workloads/gemm.hpp"
#include "bench/workloads/norm_gelu.hpp"
#include "bench/workloads/round_trip.hpp"
#include "bench/workloads/streaming.hpp"
#include "bench/workloads/weighted_distance.hpp"
#include "fakes/emulator.hpp"
#include "fakes/fake_gpu.hpp"
#include "fakes/forwarding_backend.hpp"

namespace gpuscope::bench {
namespace {

using testing::RewritingBackend;

// It ends in the middle of a vector, a block and a thread's part.
constexpr std::int64_t kOddCount = 16 * kMiB + 4099;
constexpr auto kSpeed = GemmWorkload::Use::speed;

class Kernels : public testing::BackendTest {
 public:
  op::NormGelu norm() const {
    return {.type = backend->device().gpu ? ElementType::fp16 : ElementType::fp32,
            .rows = 8191,
            .columns = 1024};
  }
};

void expect_every_kernel_right(Workload&& workload) {  // NOLINT(*-rvalue-reference-param-not-moved)
  ASSERT_GT(workload.kernel_count(), 0);
  for (std::size_t index = 0; index < workload.kernel_count(); ++index) {
    workload.choose(index);
    SCOPED_TRACE(workload.kernel().implementation);
    workload.reset();
    measure::repeated([&] { workload.launch(); }, 3)();
    EXPECT_NO_THROW(workload.check());
  }
}

void expect_caught(Workload&& workload) {  // NOLINT(*-rvalue-reference-param-not-moved)
  workload.reset();
  workload.launch();
  EXPECT_THROW(workload.check(), WrongResult);
}

TEST_P(Kernels, Copy) {
  expect_every_kernel_right(CopyWorkload(*backend, {.count = kOddCount}, 1));
}
TEST_P(Kernels, Add) { expect_every_kernel_right(AddWorkload(*backend, {kOddCount}, 2)); }
TEST_P(Kernels, Sum) { expect_every_kernel_right(SumWorkload(*backend, {kOddCount}, 3)); }
TEST_P(Kernels, NormGelu) { expect_every_kernel_right(NormGeluWorkload(*backend, norm(), 4)); }

TEST_P(Kernels, GemmInEveryPrecisionAndLayout) {
  const auto [m, n, k] =
      testing::is_emulated() ? std::array{112, 80, 144} : std::array{784, 528, 1040};
  for (const Precision precision : kPrecisions) {
    SCOPED_TRACE(name_of(precision));
    try {
      expect_every_kernel_right(GemmWorkload(*backend, {precision, m, n, k}, 5, kSpeed));
    } catch (const Unsupported& error) {
      EXPECT_TRUE(precision != Precision::fp32 && precision != Precision::fp16) << error.what();
      const std::optional<GpuFacts>& gpu = backend->device().gpu;
      EXPECT_LT(gpu ? gpu->compute_capability : 0, precision == Precision::fp8 ? 89 : 80)
          << error.what();
    }
  }
}

// Up to 16 × 16 outputs are all checked. The other shapes end within a panel, a block and a slab.
TEST_P(Kernels, Fp64GemmAtItsEdges) {
  try {
    backend->lower(op::Gemm{Precision::fp64, 1, 1, 1});
  } catch (const Unsupported& error) {
    GTEST_SKIP() << error.what();
  }
  for (const auto& [m, n, k] : {std::array{1, 1, 1}, {13, 15, 385}, {16, 16, 16}, {67, 211, 771}}) {
    // For speed, a GPU would take enough copies of these to outgrow its cache: millions.
    const auto use = backend->device().gpu ? GemmWorkload::Use::result : kSpeed;
    expect_every_kernel_right(GemmWorkload(*backend, {Precision::fp64, m, n, k}, 6, use));
  }
}

TEST_P(Kernels, WeightedDistance) {
  for (const std::int64_t count : {1, 1024, 1027, 3'000'003}) {
    expect_every_kernel_right(DistanceWorkload(*backend, {count}, 7));
  }
}

TEST_P(Kernels, WeightedDistanceGoesBeyondInt32AndDouble) {
  constexpr std::int64_t kCount = 5001;
  const auto constant = [&](float value) {
    Tensor tensor = backend->allocate(ElementType::int32, kCount);
    backend->fill(tensor, {.distribution = Distribution::pattern, .scale = 0, .mean = value});
    return tensor;
  };
  const std::array in{constant(-2), constant(16'777'215), constant(-16'777'213)};
  const Tensor out = backend->allocate(ElementType::int32, 2);
  backend->lower(op::WeightedDistance{kCount})
      .at(0)
      .launch({.out = out.data(), .in = {in[0].data(), in[1].data(), in[2].data()}});
  const auto words = std::bit_cast<std::array<std::int32_t, 2>>(kCount * 16'777'217 * -16'777'213);
  EXPECT_EQ(backend->read_all(out), std::vector<double>(words.begin(), words.end()));
}

// The CPU stands in for a card with host memory beside it.
std::unique_ptr<Backend> as_a_card(std::unique_ptr<Backend> backend) {
  return backend->device().gpu ? std::move(backend) : std::make_unique<testing::FakeGpu>();
}

Check check_round_trip(Backend& backend, Space host) {
  DistanceWorkload workload(backend, {100'003}, 8);
  workload.launch();
  RoundTrip trip(backend, workload, host);
  trip.reset();
  trip.launch();
  return trip.check();
}

TEST_P(Kernels, ARoundTripIsRightOnlyWithEveryCopy) {
  const auto card = as_a_card(open());
  EXPECT_EQ(check_round_trip(*card, Space::pinned).error, 0);
  EXPECT_EQ(check_round_trip(*card, Space::pageable).error, 0);
  // Three copies take the inputs to the host, and the next four are the trip's.
  for (const int lost : {4, 5, 6, 7}) {
    int copies = 0;
    RewritingBackend faulty(as_a_card(open()), [&](const Operation& operation, const auto& real) {
      Kernel kernel = real(operation).at(0);
      if (std::holds_alternative<op::Copy>(operation)) {
        kernel.launch = [&, copy = kernel.launch](const Operands& operands) {
          if (++copies != lost) {
            copy(operands);
          }
        };
      }
      return std::vector{kernel};
    });
    EXPECT_THROW(check_round_trip(faulty, Space::pinned), WrongResult) << lost;
  }
}

TEST_P(Kernels, ChecksCatchAKernelThatStopsShort) {
  RewritingBackend faulty(open(), [](Operation operation, const auto& real) {
    std::visit(
        Overloaded{[](op::Copy& copy) { copy.count -= 1; }, [](op::Add& add) { add.count -= 1; },
                   [](op::Sum& sum) { sum.count -= 4096; }, [](op::Gemm& gemm) { gemm.m -= 16; },
                   [](op::NormGelu& norm) { norm.rows -= 1; },
                   [](op::WeightedDistance& distance) { distance.count -= 1; }, [](auto&) {}},
        operation);
    return real(operation);
  });
  expect_caught(CopyWorkload(faulty, {.count = kOddCount}, 1));
  expect_caught(AddWorkload(faulty, {kOddCount}, 2));
  expect_caught(SumWorkload(faulty, {kOddCount}, 3));
  expect_caught(DistanceWorkload(faulty, {100'003}, 7));
  expect_caught(NormGeluWorkload(faulty, norm(), 4));
  expect_caught(GemmWorkload(faulty, {Precision::fp32, 1024, 1024, 1024}, 5, kSpeed));
}

TEST_P(Kernels, ChecksCatchPlausibleNumbersFromTheWrongOperands) {
  RewritingBackend faulty(open(), [](const Operation& operation, const auto& real) {
    Kernel kernel = real(operation).at(0);
    const std::size_t first = std::holds_alternative<op::NormGelu>(operation) ? 1 : 0;
    kernel.launch = [first, launch = kernel.launch](Operands operands) {
      std::swap(operands.in.at(first), operands.in.at(first + 1));
      launch(operands);
    };
    return std::vector{kernel};
  });
  expect_caught(NormGeluWorkload(faulty, norm(), 4));
  expect_caught(GemmWorkload(faulty, {Precision::fp16, 1024, 1024, 1024}, 5, kSpeed));
}

TEST_P(Kernels, DataIsTheSameNumbersInEveryType) {
  std::vector<std::int64_t> all(300'000);
  std::iota(all.begin(), all.end(), 0);
  using enum ElementType;
  for (const auto& [type, precision] :
       {std::pair{fp64, 1e-4}, {fp32, 1e-4}, {fp16, 6e-4}, {bf16, 4e-3}, {fp8, 0.063}}) {
    const Tensor tensor = backend->allocate(type, std::ssize(all));
    backend->poison(tensor);
    EXPECT_EQ(backend->count_not_finite(tensor), tensor.count);
    backend->fill(tensor, {.seed = 9});
    EXPECT_EQ(backend->count_not_finite(tensor), 0);
    const std::vector<double> values = backend->read(tensor, all);
    for (const std::int64_t i : all) {
      const double wanted = random_value({.seed = 9}, i);
      ASSERT_NEAR(values[static_cast<std::size_t>(i)], wanted,
                  precision * std::max(1.0, std::abs(wanted)));
    }
  }
}

TEST_P(Kernels, AComparisonCountsEveryWordThatDiffers) {
  constexpr std::int64_t kCount = 20'000'004;
  const Tensor a = backend->allocate(ElementType::fp32, kCount);
  const Tensor b = backend->allocate(ElementType::fp32, kCount);
  const Tensor total = backend->allocate(ElementType::fp64, 1);
  const RandomData data{.distribution = Distribution::pattern, .seed = 1};
  backend->fill(a, data);
  backend->fill(b, data);
  backend->fill(total, {.distribution = Distribution::pattern, .scale = 0});
  const Kernel compare = backend->lower(op::CountDifferent{a.bytes()}).at(0);
  const auto so_far = [&] {
    compare.launch({.out = total.data(), .in = {a.data(), b.data()}});
    return backend->read_all(total).at(0);
  };
  EXPECT_EQ(so_far(), 0);
  backend->poison(b.slice(0, 1));
  backend->poison(b.from(kCount - 6));
  EXPECT_EQ(so_far(), 7);
  EXPECT_EQ(so_far(), 14);
}

TEST_P(Kernels, ThePatternCheckCountsEveryElement) {
  const Tensor tensor = backend->allocate(ElementType::fp32, 100'003);
  backend->fill(tensor, {.distribution = Distribution::pattern, .seed = 1});
  EXPECT_EQ(backend->count_off_pattern(tensor, 1), 0);
  EXPECT_EQ(backend->count_off_pattern(tensor, 2), tensor.count);
}

TEST_P(Kernels, BuffersTotalFourTimesTheCache) {
  const CopyWorkload workload(*backend, {.count = kMiB}, 1);
  EXPECT_GE(backend->peak_memory().allocated_bytes, 4 * backend->device().cache_bytes);
}

TEST_P(Kernels, PeakMemoryIsTheMostHeldAtOnce) {
  backend->allocate(ElementType::fp32, 4 * kMiB);
  const Tensor kept = backend->allocate(ElementType::fp16, 3 * kMiB / 2);
  EXPECT_EQ(backend->peak_memory().allocated_bytes, 16 * kMiB);
  backend->reset_peak_memory();
  const Tensor second = backend->allocate(ElementType::fp8, 3 * kMiB);
  EXPECT_EQ(backend->peak_memory().allocated_bytes, 6 * kMiB);
  EXPECT_GE(backend->peak_memory().reserved_bytes, 6 * kMiB);
  EXPECT_LE(backend->peak_memory().reserved_bytes, 8 * kMiB);
}

TEST_P(Kernels, TooMuchMemoryIsRefusedAndTheDeviceGoesOn) {
  EXPECT_THROW(backend->allocate(ElementType::fp8, backend->device().memory_bytes), OutOfMemory);
  expect_every_kernel_right(SumWorkload(*backend, {kOddCount}, 3));
}

INSTANTIATE_TEST_SUITE_P(On, Kernels, ::testing::Values("cpu", "cuda"), Kernels::device_name);

}  // namespace
}  // namespace gpuscope::bench
