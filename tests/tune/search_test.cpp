#include "tune/search.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "base/errors.hpp"
#include "tune/choice.hpp"

namespace gpuscope::tune {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// A program whose runs take 10 s, and whose step and loss follow from its changes.
struct FakeProgram {
  Tuning tune(std::vector<Change> changes, std::optional<std::int64_t> planned_steps = {}) {
    const Plan plan{std::move(changes), {{{1.0}}}, roundoff_of("fp32"), planned_steps};
    const auto run = [&](const Request& request) -> Attempt {
      runs.push_back(names_of(request.changes));
      left_s -= 10;
      if (fails(request.changes)) {
        return {Missing{"crashed"}, 10};
      }
      return {Measured{.timing{step_s(request.changes)},
                       .results{{{loss(request.changes)}}},
                       .one_time_s = compiles(request.changes) ? 40 : 0,
                       .peak_memory_bytes = std::ranges::count(runs, runs.back()) == 1 ? 300 : 200},
              10};
    };
    return search(plan, {run, [&] { return left_s; }});
  }

  std::function<double(const Selection&)> step_s;
  std::function<double(const Selection&)> loss = [](const Selection& /*changes*/) { return 1; };
  std::function<bool(const Selection&)> fails = [](const Selection& /*changes*/) { return false; };
  double left_s = 600;
  std::vector<std::vector<std::string>> runs;
};

double halved_by_each(const Selection& changes) {
  return std::pow(0.5, static_cast<double>(changes.size()));
}

TEST(TuneSearch, RunsNothingIfTheDiagnosisCallsForNothing) {
  FakeProgram program{halved_by_each};
  EXPECT_EQ(program.tune({{.name = "a", .share = 0.01}}).gain.speedup, 1);
  EXPECT_THAT(program.runs, IsEmpty());
}

TEST(TuneSearch, TriesTheLargestShareFirstCompilesLastAndConfirmsInTurns) {
  FakeProgram program{halved_by_each};
  const Tuning tuning = program.tune({{.name = "c", .share = 0.9, .compiles = true},
                                      {.name = "b", .share = 0.02},
                                      {.name = "a", .share = 0.5}});
  const std::vector<std::string> all{"a", "b", "c"};
  EXPECT_EQ(program.runs, (std::vector<std::vector<std::string>>{
                              {}, {}, {"a"}, {"a", "b"}, all, {}, all, {}, all}));
  EXPECT_NEAR(tuning.gain.speedup.value_or(0), 8, 1e-9);
  EXPECT_EQ(tuning.gain.one_time_s, 40);
  EXPECT_EQ(tuning.gain.repaid_after_steps, 46);  // 40 s over 0.875 s.
}

TEST(TuneSearch, ThePeakIsThatOfTheRunThatCompiled) {
  FakeProgram program{halved_by_each};
  EXPECT_EQ(program.tune({{.name = "a", .share = 1, .compiles = true}}).gain.peak_memory_bytes,
            300);
}

TEST(TuneSearch, TriesAgainWhatAnotherCostHadHidden) {
  FakeProgram program{[](const Selection& changes) {
    return std::max(changes.contains("loader") ? 1 : 4, changes.contains("tf32") ? 2 : 8);
  }};
  const Tuning tuning = program.tune(
      {{.name = "loader", .share = 0.5, .may_be_hidden = true}, {.name = "tf32", .share = 0.4}});
  EXPECT_THAT(tuning.kept, ElementsAre("loader", "tf32"));
  EXPECT_EQ(tuning.trials.size(), 3);
}

TEST(TuneSearch, AChangeTakesThePlaceOfTheOneThatItReplaces) {
  FakeProgram program{[](const Selection& changes) {
    return changes.contains("graphs") ? 0.1 : halved_by_each(changes);
  }};
  const Tuning tuning = program.tune(
      {{.name = "compile", .share = 0.5}, {.name = "graphs", .share = 0.4, .replaces{"compile"}}});
  EXPECT_THAT(tuning.kept, ElementsAre("graphs"));
  EXPECT_FALSE(tuning.trials.front().kept);
}

TEST(TuneSearch, DropsAWinnerThatWasLucky) {
  FakeProgram program;
  program.step_s = [&](const Selection& /*changes*/) { return program.runs.size() == 3 ? 0.5 : 1; };
  const Tuning tuning = program.tune({{.name = "a", .share = 1}});
  EXPECT_THAT(tuning.kept, IsEmpty());
  EXPECT_EQ(tuning.gain.speedup, 1);
  EXPECT_THAT(tuning.trials.front().reason, HasSubstr("confirmation"));
}

TEST(TuneSearch, DropsAWinnerThatCrashesOrDiffersLater) {
  FakeProgram crashes{halved_by_each};
  crashes.fails = [&](const Selection& changes) {
    return !changes.empty() && crashes.runs.size() > 5;
  };
  EXPECT_THAT(crashes.tune({{.name = "a", .share = 1}}).kept, IsEmpty());
  FakeProgram differs{halved_by_each};
  differs.loss = [&](const Selection& changes) {
    return !changes.empty() && differs.runs.size() > 5 ? 1.01 : 1;
  };
  EXPECT_THAT(differs.tune({{.name = "a", .share = 1}}).kept, IsEmpty());
}

TEST(TuneSearch, NoiseIsRarelyKept) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed, cert-*): the test must repeat.
  std::lognormal_distribution noise(0.0, 0.05);
  int patches = 0;
  for (int round = 0; round < 200; ++round) {
    FakeProgram program{[&](const Selection& /*changes*/) { return noise(random); }};
    const Tuning tuning = program.tune({{.name = "a", .share = 1}, {.name = "b", .share = 1}});
    patches += tuning.kept.empty() ? 0 : 1;
  }
  EXPECT_LE(patches, 4);
}

TEST(TuneSearch, KeepsTimeForTheConfirmation) {
  FakeProgram program{.step_s = halved_by_each, .left_s = 75};
  const Tuning tuning = program.tune({{.name = "a", .share = 1}, {.name = "b", .share = 0.5}});
  EXPECT_THAT(tuning.kept, ElementsAre("a"));
  EXPECT_TRUE(tuning.confirmed);
  EXPECT_EQ(tuning.stopped_by, "budget");
  EXPECT_EQ(tuning.trials.back().reason, "not tried, as no time was left");
  EXPECT_GE(program.left_s, 0);
}

TEST(TuneSearch, ReportsAnUnconfirmedGainAtTheBudgetsEnd) {
  FakeProgram program{.step_s = halved_by_each, .left_s = 35};
  const Tuning tuning = program.tune({{.name = "a", .share = 1}});
  EXPECT_THAT(tuning.kept, ElementsAre("a"));
  EXPECT_FALSE(tuning.confirmed);
}

TEST(TuneSearch, KeepsNoCompilationThatThePlannedStepsDoNotRepay) {
  const std::vector<Change> changes{{.name = "compile", .share = 1, .compiles = true}};
  EXPECT_THAT(FakeProgram{halved_by_each}.tune(changes, 79).kept, IsEmpty());
  EXPECT_THAT(FakeProgram{halved_by_each}.tune(changes, 81).kept, ElementsAre("compile"));
}

TEST(TuneSearch, RefusesAnOriginalThatFailsInItsSecondRun) {
  FakeProgram program{.step_s = halved_by_each,
                      .fails = [](const Selection& /*changes*/) { return true; }};
  EXPECT_THROW(program.tune({{.name = "a", .share = 1}}), UsageError);
}

}  // namespace
}  // namespace gpuscope::tune
