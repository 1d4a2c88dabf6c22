#include "profiler/injection/shape_schedule.hpp"

#include <gtest/gtest.h>

#include <optional>
#include <vector>

namespace gpuscope::injection {
namespace {

using Launches = std::vector<Launch>;

// Each has a kernel of its own, and a line of its own unless it is of a backward pass.
Launches distinct_kernels(std::int64_t first, std::int64_t count, bool is_backward = false) {
  Launches launches;
  for (std::int64_t at = first; at < first + count; ++at) {
    launches.push_back({.function = static_cast<std::uint64_t>(at), .stack = is_backward ? 0 : at});
  }
  return launches;
}

Launches in_turn(const std::vector<Launches>& parts) {
  Launches all;
  for (const Launches& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Launches repeated(std::size_t times, const Launches& body) {
  return in_turn(std::vector(times, body));
}

// A program under the schedule. A window is given by the numbers of its first and last launch.
struct ScheduledProgram {
  struct Window {
    std::int64_t first = 0;
    std::optional<std::int64_t> last;
  };

  void run(const Launches& launches) {
    for (Launch launch : launches) {
      launch.at_ns = ++count * gap_ns;
      if (!windows.empty() && !windows.back().last) {
        if (schedule.is_complete_with(launch)) {
          windows.back().last = count;
        }
      } else if (schedule.wants_window(launch)) {
        schedule.open(launch.at_ns);
        windows.push_back({count + 1});
      }
    }
  }

  std::int64_t gap_ns = 20'000;
  std::int64_t count = 0;
  ShapeSchedule schedule;
  std::vector<Window> windows;
};

Launches training_step(std::int64_t forward) {
  return in_turn({distinct_kernels(1, forward), distinct_kernels(10'000, forward, true),
                  distinct_kernels(20'000, 10)});
}

TEST(ShapeSchedule, KernelsThatNeverRepeatGetNoWindow) {
  ScheduledProgram program;
  program.run(distinct_kernels(1, 5000));
  EXPECT_TRUE(program.windows.empty());
}

TEST(ShapeSchedule, AStaticLoopGetsOneWindowInItsSecondStep) {
  ScheduledProgram program;
  program.run(repeated(1000, distinct_kernels(1, 50)));
  ASSERT_EQ(program.windows.size(), 1);
  EXPECT_GT(program.windows[0].first, 50);
  EXPECT_LT(program.windows[0].first, 60);
  EXPECT_TRUE(program.schedule.is_repeating());
}

TEST(ShapeSchedule, AWindowHoldsOneWholeStepOfTrainingAndAtMostTwo) {
  constexpr std::int64_t kStep = 1010;
  ScheduledProgram program;
  program.run(repeated(20, training_step(500)));
  ASSERT_EQ(program.windows.size(), 1);
  // It opens within the second step, so the third is the first that it has from its start.
  EXPECT_GE(program.windows[0].last, 3 * kStep);
  EXPECT_LE(program.windows[0].last, program.windows[0].first + 2 * kStep);
}

TEST(ShapeSchedule, ALoopWithinTheForwardPassDoesNotEndAWindow) {
  const Launches step =
      in_turn({repeated(250, distinct_kernels(1, 10)),
               repeated(250, distinct_kernels(100, 10, true)), distinct_kernels(200, 5)});
  ScheduledProgram program;
  program.run(repeated(6, step));
  ASSERT_EQ(program.windows.size(), 1);
  // Up to the end of the second backward pass.
  EXPECT_GE(program.windows[0].last, 2 * std::ssize(step) - 5);
}

TEST(ShapeSchedule, AWindowEndsOnceTheProgramOnlyReplaysGraphs) {
  ScheduledProgram program{.gap_ns = 1'000'000};
  program.run(repeated(2, distinct_kernels(1, 50)));
  program.run(Launches(1000));
  ASSERT_EQ(program.windows.size(), 1);
  EXPECT_FALSE(program.windows[0].last) << "copies tell nothing";
  program.run(distinct_kernels(1000, 1));
  program.run(Launches(1000, {.is_graph = true}));
  EXPECT_EQ(program.windows[0].last, 1101 + 100);
}

TEST(ShapeSchedule, AnotherLoopGetsAWindowAtAnyCost) {
  ScheduledProgram program;
  program.run(repeated(200, distinct_kernels(1, 50)));
  program.schedule.charge(10'000'000'000);
  program.run(repeated(200, distinct_kernels(100, 50)));
  EXPECT_EQ(program.windows.size(), 2);
}

TEST(ShapeSchedule, OtherSizesWaitUntilWindowsHaveCostAHundredthOfTheTime) {
  ScheduledProgram program{.gap_ns = 1'000'000};
  Launches step = distinct_kernels(1, 10);
  program.run(repeated(100, step));
  // 0.3 s are free, and the rest is a hundredth of 20 s.
  program.schedule.charge(500'000'000);
  step[4].blocks = 7;
  program.run(repeated(1890, step));
  EXPECT_EQ(program.windows.size(), 1);
  program.run(repeated(20, step));
  EXPECT_EQ(program.windows.size(), 2);
}

TEST(ShapeSchedule, AWindowIsBoundedInLaunchesAndInTime) {
  ScheduledProgram program;
  program.run(in_turn({repeated(3, distinct_kernels(1, 4)), distinct_kernels(100, 21'000)}));
  ASSERT_EQ(program.windows.size(), 1);
  EXPECT_EQ(program.windows[0].last, program.windows[0].first + 19'999);

  program.schedule.open(0);
  EXPECT_FALSE(program.schedule.is_overdue(3'999'999'999));
  EXPECT_TRUE(program.schedule.is_overdue(4'000'000'000));
}

}  // namespace
}  // namespace gpuscope::injection
