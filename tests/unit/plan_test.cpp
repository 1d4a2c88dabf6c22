#include "bench/plan.hpp"

#include <gmock/gmock.h>

#include "bench/limits.hpp"
#include "bench/warnings.hpp"
#include "support/text.hpp"

namespace gpuscope::bench {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Names = std::vector<std::string>;

Names sections_for(const Options& options) {
  Names names;
  for (const Section& section : make_plan(options).sections) {
    names.push_back(section.name);
  }
  return names;
}

TEST(Plan, Presets) {
  EXPECT_THAT(sections_for({.preset = "quick"}),
              ElementsAre("bandwidth", "pcie", "gemm", "activations", "jitter", "transformer"));
  EXPECT_THAT(sections_for({.preset = "cv"}), ElementsAre("conv", "train", "maxbatch"));
  EXPECT_THAT(sections_for({.preset = "llm"}),
              ElementsAre("gemm", "transformer", "sdp", "maxseq", "llm"));
  EXPECT_THAT(sections_for({.preset = "io"}), ElementsAre("bandwidth", "pcie", "overlap"));
  EXPECT_EQ(sections_for({}).size(), all_sections().size() - 5);
  EXPECT_EQ(sections_for({.preset = "full"}).size(), all_sections().size() - 1);
  const Names in_a_job = make_plan({.preset = "io"}, /*is_job=*/true).section_names;
  EXPECT_EQ(in_a_job, (Names{"bandwidth", "pcie", "overlap", "together", "interconnect"}));
  EXPECT_EQ(make_plan({.only = Names{"conv"}}, /*is_job=*/true).section_names, Names{"conv"});
}

TEST(Plan, OnlyReachesPastThePresetAndTakesCommasOrSpaces) {
  EXPECT_THAT(sections_for({.preset = "quick", .only = Names{"launch, rect gemm", "gemm,"}}),
              ElementsAre("gemm", "rect", "launch"));
}

TEST(Plan, SkipAcceptsEveryNameInTheContract) {
  EXPECT_THAT(sections_for({.preset = "io", .skip = {"pcie,train", "maxseq"}}),
              ElementsAre("bandwidth", "overlap"));
}

TEST(Plan, TheNarrowerCountWins) {
  const Plan plan = make_plan({.iters = "5", .iters_heavy = "2"});
  EXPECT_EQ(plan.iters_light, 5);
  EXPECT_EQ(plan.iters_heavy, 2);
}

TEST(Text, SuggestsTheNearestWordOrNone) {
  const Names words{"bandwidth", "gemm", "pcie", "activations"};
  EXPECT_EQ(nearest_word("bandwith", words), "bandwidth");
  EXPECT_EQ(nearest_word("GEMM", words), "gemm");
  EXPECT_EQ(nearest_word("pice", words), "pcie");
  EXPECT_EQ(nearest_word("act", words), "activations");
  EXPECT_EQ(nearest_word("network", words), std::nullopt);
}

TEST(Text, Numbers) {
  EXPECT_EQ(format_significant(4213.4), "4213");
  EXPECT_EQ(format_significant(54.26), "54.3");
  EXPECT_EQ(format_significant(99.96), "100");
  EXPECT_EQ(format_significant(0.0003604), "0.000360");
  EXPECT_EQ(format_bytes(268435456), "256 MiB");
  EXPECT_EQ(format_bytes(85029158912), "79.2 GiB");
}

TEST(Limits, MatchAnH100sDatasheetAtItsRatedClocks) {
  const DeviceInfo h100{.processors = 132, .gpu = GpuFacts{.compute_capability = 90}};
  const auto at = [&](double clock_mhz, Precision precision) {
    return gemm_limit_tflops(h100, {.max_sm_clock_mhz = clock_mhz}, precision).value_or(0);
  };
  EXPECT_NEAR(at(1980, Precision::fp32), 67, 0.2);
  EXPECT_NEAR(at(1830, Precision::tf32), 494.5, 0.5);
  EXPECT_NEAR(at(1830, Precision::bf16), 989, 0.5);
  EXPECT_NEAR(at(1830, Precision::fp8), 1979, 0.5);
  EXPECT_NEAR(pcie_limit_gbps({.pcie_link = telemetry::PcieLink{.cur_gen = 5, .cur_width = 16}})
                  .value_or(0),
              63.0, 0.1);
}

TEST(Limits, AreNotGuessed) {
  const DeviceInfo unknown{.processors = 100, .gpu = GpuFacts{.compute_capability = 150}};
  EXPECT_FALSE(gemm_limit_tflops(unknown, {.max_sm_clock_mhz = 2000.0}, Precision::fp16));
  EXPECT_FALSE(pcie_limit_gbps({}));
}

TEST(Warnings, AFigureAboveThePhysicalPeakIsCalledOut) {
  EXPECT_THAT(warnings_about({.value = 5000, .upper_bound = 4800}),
              ElementsAre(HasSubstr("above the 4800")));
  EXPECT_THAT(warnings_about({.value = 4200, .upper_bound = 4800}), ElementsAre());
}

TEST(Plan, AJobAlwaysHasALimitOnHanging) {
  EXPECT_EQ(make_plan({}).patience_s, 600);
  EXPECT_EQ(make_plan({.iters = "5"}).patience_s, std::nullopt);
  EXPECT_EQ(make_plan({.iters = "5"}, /*is_job=*/true).patience_s, 3600);
}

TEST(Plan, ABurnRunsAloneUnlessSectionsAreAskedFor) {
  EXPECT_EQ(make_plan({.burn = "90"}).burn_s, 90);
  EXPECT_EQ(make_plan({.burn = "1h30m5s"}).burn_s, 5405);
  EXPECT_EQ(make_plan({.burn = "1.5min"}).sections.size(), 1);
  const Plan after_quick = make_plan({.preset = "quick", .burn = "1m"});
  EXPECT_EQ(after_quick.sections.size(), 7);
  EXPECT_EQ(after_quick.sections.back().name, "burn");
}

}  // namespace
}  // namespace gpuscope::bench
