#include "bench/run/watchdog.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "bench/run/supervisor.hpp"
#include "fakes/emulator.hpp"
#include "fakes/fake_gpu.hpp"
#include "fakes/no_gpu.hpp"

namespace gpuscope::bench {
namespace {

class Silent final : public Observer {
 public:
  void updated(const BenchResult& /*result*/) override {}
  void measuring(const BenchResult& /*result*/, const Case& /*subject*/) override {}
  void warned(const std::string& /*text*/) override {}
  bool wants_to_stop() override { return false; }
};

DeviceInfo display_card(const std::string& name, int capability, int processors, double clock_mhz,
                        std::int64_t memory_bytes) {
  return {.id = "cuda:0",
          .name = name,
          .processors = processors,
          .memory_bytes = memory_bytes,
          .cache_bytes = kMiB,
          .gpu = GpuFacts{.compute_capability = capability,
                          .uuid = "GPU-none",
                          .clock_mhz = clock_mhz,
                          .has_watchdog = true}};
}

// The first of 8192, 4096 and so on that the watchdog allows.
std::int64_t allowed_size(const DeviceInfo& device, Precision precision) {
  for (std::int64_t size = 8192;; size /= 2) {
    try {
      require_within_watchdog(device, op::Gemm{precision, size, size, size});
      return size;
    } catch (const KernelTooLong&) {
      continue;
    }
  }
}

TEST(Watchdog, ShrinksOnlyWhatACardIsSlowAt) {
  const DeviceInfo rtx_3060 = display_card("NVIDIA GeForce RTX 3060", 86, 28, 1777, 12288 * kMiB);
  EXPECT_EQ(allowed_size(rtx_3060, Precision::fp64), 4096);
  EXPECT_EQ(allowed_size(rtx_3060, Precision::fp32), 8192);
  EXPECT_EQ(allowed_size(rtx_3060, Precision::fp16), 8192);

  const DeviceInfo gtx_1650 = display_card("NVIDIA GeForce GTX 1650", 75, 14, 1665, 4096 * kMiB);
  EXPECT_EQ(allowed_size(gtx_1650, Precision::fp64), 2048);
  EXPECT_EQ(allowed_size(gtx_1650, Precision::fp32), 8192);
  EXPECT_EQ(allowed_size(gtx_1650, Precision::fp16), 4096);

  const DeviceInfo h100 = display_card("NVIDIA H100 80GB HBM3", 90, 132, 1980, 81000 * kMiB);
  EXPECT_EQ(allowed_size(h100, Precision::fp64), 8192);
}

TEST(Watchdog, ACardWithoutOneRunsAnySize) {
  DeviceInfo device = display_card("NVIDIA GeForce RTX 3060", 86, 28, 1777, 12288 * kMiB);
  device.gpu = GpuFacts{.compute_capability = 86};
  EXPECT_EQ(allowed_size(device, Precision::fp64), 8192);
}

// With one multiprocessor at 1 MHz, a second holds 512³ in fp16, but not 1024³.
BenchResult run_on_slow_card(const Options& options, double clock_mhz = 1,
                             std::int64_t free_bytes = 200 * kMiB) {
  Silent observer;
  return run_bench(make_plan(options), observer, [=](const DeviceRequest&) {
    return OpenDevice{
        std::make_unique<testing::FakeGpu>(testing::Faults{.free_bytes = free_bytes},
                                           display_card("Fake GPU", 90, 1, clock_mhz, 256 * kMiB))};
  });
}

Options only(const std::string& section) {
  return {.preset = "quick", .only = std::vector{section}, .iters = "3", .deterministic = true};
}

TEST(Watchdog, AMatmulSaysWhatShrankItAndOneThatCannotShrinkEnoughIsSkipped) {
  const BenchResult result = run_on_slow_card(only("gemm"));
  EXPECT_EQ(result.meta.status, Progress::complete);
  const Case& fp32 = result.cases.at(0);
  EXPECT_EQ(fp32.status, CaseStatus::skipped);
  EXPECT_THAT(fp32.reason.value_or(""), ::testing::HasSubstr("watchdog"));
  const Case& fp16 = result.cases.at(1);
  EXPECT_EQ(fp16.workload, "512³");
  EXPECT_EQ(fp16.shrunk_from, "8192³");
  EXPECT_EQ(fp16.shrunk_for, ShrunkFor::watchdog);
  EXPECT_FALSE(fp16.is_shrunk_for_memory());
}

TEST(Watchdog, AMatmulThatMemoryShrinksFurtherIsShrunkForMemory) {
  if (testing::is_emulated()) {
    GTEST_SKIP() << testing::kTooSlowToEmulate;
  }
  const Case fp16 = run_on_slow_card(only("gemm"), 30, 8 * kMiB).cases.at(1);
  EXPECT_EQ(fp16.workload, "1024³");
  EXPECT_TRUE(fp16.is_shrunk_for_memory());
}

TEST(Watchdog, RectanglesAndTheBurnShrinkToo) {
  for (const Options& options : {only("rect"), Options{.burn = "1"}}) {
    const Case first = run_on_slow_card(options, 1, 8 * kMiB).cases.at(0);
    EXPECT_TRUE(first.ok()) << first.reason.value_or("");
    EXPECT_EQ(first.shrunk_for, ShrunkFor::watchdog) << first.id();
  }
}

// The fake card runs no model in 16 bits, so it only tells what it was asked for.
TEST(Watchdog, AttentionKeepsItsLengthAndRunsFewerHeads) {
  Options options = only("sdp");
  options.llm_seq = {"256"};
  Silent observer;
  const BenchResult result = run_bench(make_plan(options), observer, [](const DeviceRequest&) {
    return OpenDevice{std::make_unique<testing::RewritingBackend>(
        std::make_unique<testing::FakeGpu>(testing::Faults{},
                                           display_card("Fake GPU", 90, 1, 1, 256 * kMiB)),
        [](const Operation& operation, const auto& /*real*/) -> std::vector<Kernel> {
          const auto& asked = std::get<op::Attention>(operation);
          throw Unsupported(fmt::format("{} {} {}", asked.batch, asked.heads, asked.queries));
        })};
  });
  EXPECT_EQ(result.cases.at(0).reason, "1 8 256");
  EXPECT_EQ(result.cases.at(1).reason, "1 16 256");  // A causal mask halves the work.
}

TEST(Watchdog, ASearchEndsBeforeItWouldStrike) {
  const Search search = search_largest(16, 1 << 20, {}, [](std::int64_t size) {
    return size <= 1000 ? 1.0 : throw KernelTooLong("too long");
  });
  EXPECT_EQ(name_of(search.ended_by), "watchdog");
  EXPECT_THAT(search.largest, ::testing::AllOf(::testing::Ge(980), ::testing::Le(1000)));
}

// A real card, said to have a watchdog and so low a clock that its larger kernels must shrink.
class Underrated final : public testing::ForwardingBackend {
 public:
  Underrated()
      : ForwardingBackend(open_device(parse_device("cuda")).backend),
        device_(ForwardingBackend::device()) {
    GpuFacts gpu = device_.gpu.value_or(GpuFacts{});
    gpu.clock_mhz = 500.0 / device_.processors;
    gpu.has_watchdog = true;
    device_.gpu = gpu;
    device_.name = "Underrated RTX";
  }

  const DeviceInfo& device() const override { return device_; }

 private:
  DeviceInfo device_;
};

TEST(Watchdog, OnARealGpuShrunkCasesPassTheirChecks) {
  Silent observer;
  BenchResult result;
  try {
    result = run_bench(make_plan(only("gemm sdp maxseq")), observer, [](const DeviceRequest&) {
      return OpenDevice{std::make_unique<Underrated>()};
    });
  } catch (const UsageError& error) {
    ASSERT_TRUE(testing::means_no_gpu(error.what())) << error.what();
    GTEST_SKIP() << error.what();
  }
  EXPECT_EQ(result.meta.status, Progress::complete);
  for (const char* const id : {"gemm.fp32", "sdp.8192"}) {
    ASSERT_NE(result.figure(id), nullptr) << id;
    EXPECT_EQ(result.figure(id)->shrunk_for, ShrunkFor::watchdog) << id;
  }
  EXPECT_EQ(result.text("/max_seq_len_search/ended_by"), "watchdog");
}

}  // namespace
}  // namespace gpuscope::bench
