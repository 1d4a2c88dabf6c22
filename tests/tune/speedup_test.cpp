#include "tune/speedup.hpp"

#include <gtest/gtest.h>

#include <random>

namespace gpuscope::tune {
namespace {

TEST(TuneSpeedup, StepsThatDifferByTheirDataAreSetAgainstTheSameSteps) {
  Steps reference{.first = 5};
  Steps faster{.first = 10};
  double total_s = 0;
  for (int step = 5; step < 100; ++step) {
    const double time_s = step < 50 ? 1 + step % 3 : 10;  // The later batches are longer.
    if (step < 30) {
      reference.times_s.push_back(time_s);
      total_s += time_s;
    }
    if (step >= 10) {
      faster.times_s.push_back(time_s / 4);
    }
  }
  EXPECT_NEAR(timing_of(faster, reference).step_s, total_s / 25 / 4, 1e-12);
}

TEST(TuneSpeedup, StepsThatDoNotOverlapAreAveraged) {
  EXPECT_EQ(timing_of({100, {1, 2, 3}}, {5, {7, 8, 9}}).step_s, 2);
}

TEST(TuneSpeedup, TheIntervalHoldsTheTrueSpeedupNineteenTimesInTwenty) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed, cert-*): the test must repeat.
  std::lognormal_distribution noise(0.0, 0.025);
  int held = 0;
  for (int round = 0; round < 2000; ++round) {
    const std::vector<Timings> all{
        {{2 * noise(random)}, {2 * noise(random)}, {2 * noise(random)}, {2 * noise(random)}},
        {{noise(random)}, {noise(random)}, {noise(random)}}};
    const Speedup speedup = speedup_of(all[0], all[1], all);
    held += speedup.low <= 2 && 2 <= speedup.high ? 1 : 0;
  }
  EXPECT_NEAR(held / 2000.0, 0.95, 0.02);
}

}  // namespace
}  // namespace gpuscope::tune
