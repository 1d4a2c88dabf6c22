#include "bench/health/expected_ranges.hpp"

#include <gtest/gtest.h>

namespace gpuscope::bench {
namespace {

double lowest_expected_at(std::optional<int> revision) {
  const gpu::Datasheet card{.expected{{{.figure = "gemm.fp8", .low = 30, .revision = 3},
                                       {.figure = "gemm.fp8", .low = 10},
                                       {.figure = "gemm.fp8", .low = 20, .revision = 1}}}};
  BenchResult result{.cases{{.section = "gemm", .name = "fp8", .revision = revision, .value = 25}}};
  set_expected_ranges(result, &card);
  return result.cases.at(0).expected.value_or(Expected{}).low;
}

TEST(ExpectedRanges, AFigureIsHeldToTheLatestRangeThatIsNoNewerThanItself) {
  EXPECT_EQ(lowest_expected_at(std::nullopt), 10);
  EXPECT_EQ(lowest_expected_at(1), 20);
  EXPECT_EQ(lowest_expected_at(2), 20);
  EXPECT_EQ(lowest_expected_at(3), 30);
}

}  // namespace
}  // namespace gpuscope::bench
