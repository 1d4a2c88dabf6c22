#include "tune/agreement.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace gpuscope::tune {
namespace {

Results with_losses_times(double factor) { return {{{3 * factor}, {4 * factor}}, {{1, 2}}}; }

Spread repeating_in(std::string_view precision) { return {roundoff_of(precision), {0, 0}, {0, 0}}; }

std::optional<bool> agrees_at(double error, const Spread& spread, Effect effect) {
  return judge_results(with_losses_times(1), with_losses_times(1 + error), spread, effect,
                       Effect::none)
      .agrees;
}

TEST(TuneAgreement, EachEffectHasItsOwnTolerance) {
  const Spread spread = repeating_in("fp32");
  for (const auto& [effect, passing, failing] :
       {std::tuple{Effect::none, 0.0, 1e-5}, std::tuple{Effect::data, 0.0, 1e-5},
        std::tuple{Effect::rounding, 1e-5, 1e-3}, std::tuple{Effect::tf32, 1e-3, 1e-2},
        std::tuple{Effect::bf16, 1e-2, 1e-1}}) {
    EXPECT_EQ(agrees_at(passing, spread, effect), true);
    EXPECT_EQ(agrees_at(failing, spread, effect), false);
  }
  EXPECT_EQ(agrees_at(1e-2, repeating_in("bf16"), Effect::rounding), true);
  EXPECT_EQ(agrees_at(1e-5, repeating_in("bf16"), Effect::none), false);
}

TEST(TuneAgreement, AProgramThatMagnifiesRoundingGetsMoreRoomButNotWithoutEnd) {
  Spread spread = repeating_in("tf32");
  spread.perturbed.losses = 0.01;
  EXPECT_EQ(agrees_at(0.03, spread, Effect::rounding), true);
  EXPECT_EQ(agrees_at(0.05, spread, Effect::rounding), false);
  EXPECT_EQ(agrees_at(0.2, spread, Effect::bf16), true);
  EXPECT_EQ(agrees_at(0.3, spread, Effect::bf16), false);
}

TEST(TuneAgreement, OtherDropoutExcusesOnlyOtherKernels) {
  const Spread spread{roundoff_of("fp32"), {1e-7, 1e-7}, {0.01, 0.5}, true};
  EXPECT_EQ(agrees_at(0.02, spread, Effect::rounding), true);
  EXPECT_EQ(agrees_at(0.02, spread, Effect::data), false);
}

TEST(TuneAgreement, OutputsThatDifferCountWhateverTheLosses) {
  Results other = with_losses_times(1);
  other.outputs = {{2, 1}};
  const Agreement agreement =
      judge_results(with_losses_times(1), other, repeating_in("fp32"), Effect::bf16, Effect::none);
  EXPECT_EQ(agreement.agrees, false);
  EXPECT_NEAR(agreement.error.value_or(0), std::sqrt(2.0 / 5), 1e-12);
}

TEST(TuneAgreement, ALoaderMustGiveTheSameBatchesWhateverTheLosses) {
  const Results reference{{{3}}, {}, {{1, 2}, {3, 4}}};
  const Results repeating{{{3}}, {}, {{1, 2}, {1, 2}}};
  const Spread spread{roundoff_of("bf16"), {1e-3, 0, 0}};
  EXPECT_EQ(judge_results(reference, reference, spread, Effect::data, Effect::none).agrees, true);
  EXPECT_EQ(judge_results(reference, repeating, spread, Effect::data, Effect::none).agrees, false);
}

TEST(TuneAgreement, ANewNanDiffers) {
  EXPECT_EQ(agrees_at(std::nan(""), repeating_in("fp32"), Effect::bf16), false);
}

TEST(TuneAgreement, WhatShowsNothingIsNeverTheSame) {
  const Spread spread = repeating_in("fp32");
  for (const Results& empty : {Results{}, Results{{{0.0}}}, Results{{{std::nan("")}}}}) {
    EXPECT_FALSE(
        judge_results(empty, empty, spread, Effect::none, Effect::none).agrees.has_value());
  }
  EXPECT_FALSE(agrees_at(0, {roundoff_of("fp32"), {0.1, 0}}, Effect::none).has_value());
}

}  // namespace
}  // namespace gpuscope::tune
