#include <gmock/gmock.h>

#include <csignal>

#include "base/json.hpp"
#include "base/os/clock.hpp"
#include "bench/run/supervisor.hpp"
#include "fakes/emulator.hpp"
#include "fakes/fake_gpu.hpp"
#include "fakes/no_gpu.hpp"
#include "render/json/bench.hpp"

namespace gpuscope::bench {
namespace {

using ::testing::ElementsAre;
using testing::FakeGpu;
using ::testing::HasSubstr;
using testing::RewritingBackend;

class Listener final : public Observer {
 public:
  void updated(const BenchResult& result) override { last_saved = result; }
  void measuring(const BenchResult& /*result*/, const Case& subject) override {
    stop = stop || subject.name == stop_during;
  }
  void warned(const std::string& /*text*/) override {}
  bool wants_to_stop() override { return stop; }

  std::string stop_during;
  bool stop = false;
  BenchResult last_saved;
};

// The report as it was last saved.
Json run(const std::string& sections, const DeviceOpener& open,
         const std::string& stop_during = "") {
  Listener listener;
  listener.stop_during = stop_during;
  run_bench(
      make_plan(
          {.preset = "quick", .only = std::vector{sections}, .iters = "3", .deterministic = true}),
      listener, open);
  return Json::parse(render::to_json(listener.last_saved));
}

DeviceOpener card_with(testing::Faults faults) {
  return [=](const DeviceRequest&) { return OpenDevice{std::make_unique<FakeGpu>(faults)}; };
}

std::unique_ptr<Backend> with_add_replaced(std::unique_ptr<Backend> inner,
                                           const std::function<void()>& add) {
  return std::make_unique<RewritingBackend>(
      std::move(inner), [add](const Operation& operation, const auto& real) {
        return std::holds_alternative<op::Add>(operation)
                   ? std::vector<Kernel>{{.launch = [add](const Operands&) { add(); }}}
                   : real(operation);
      });
}

DeviceOpener card_whose_add(const std::function<void()>& add) {
  return [add](const DeviceRequest&) {
    return OpenDevice{with_add_replaced(std::make_unique<FakeGpu>(), add)};
  };
}

std::vector<std::string> statuses(const Json& list) {
  std::vector<std::string> found;
  for (const Json& entry : list) {
    found.push_back(entry.at("status"));
  }
  return found;
}

void die() { static_cast<void>(std::raise(SIGKILL)); }

TEST(Run, AWrongResultFailsTheRunAndShowsNoSpeed) {
  const Json report = run("bandwidth", card_whose_add([] {}));
  EXPECT_EQ(report.at("meta").at("status"), "failed");
  EXPECT_THAT(statuses(report.at("cases")), ElementsAre("ok", "wrong_result", "ok"));
  EXPECT_TRUE(report.at("cases").at(1).at("timing").is_null());
  EXPECT_TRUE(report.at("bandwidth").at("elem_add_GBps").is_null());
  EXPECT_THAT(report.at("bandwidth").at("elem_add_GBps_reason"), HasSubstr("the error is"));
}

TEST(Run, AnErrorCostsItsCaseAlone) {
  const Json report = run("bandwidth launch", card_whose_add([] { throw Error("it broke"); }));
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("failed", "complete"));
  EXPECT_EQ(report.at("bandwidth").at("elem_add_GBps_reason"), "it broke");
  EXPECT_GT(report.at("bandwidth").at("reduce_GBps"), 0);
  EXPECT_GT(report.at("launch").at("kernel_launch_us"), 0);
}

TEST(Run, ACrashCostsItsSectionAlone) {
  const Json report = run("bandwidth launch", card_whose_add(die));
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("failed", "complete"));
  EXPECT_GT(report.at("bandwidth").at("d2d_copy_GBps"), 0);
  EXPECT_EQ(report.at("cases").at(1).at("name"), "add");
  EXPECT_THAT(report.at("cases").at(1).at("reason"), HasSubstr("signal 9"));
}

TEST(Run, ACardThatVanishesFailsTheRestAndNeverFallsBack) {
  const Json report = run("bandwidth launch", [](const DeviceRequest& request) {
    if (request.kind != DeviceRequest::Kind::automatic) {
      throw UsageError("it fell off the bus");
    }
    return card_whose_add(die)(request);
  });
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("failed", "failed"));
  EXPECT_THAT(report.at("cases").back().at("reason"), HasSubstr("it fell off the bus"));
}

TEST(Run, AStopDoesNotWaitForADeviceThatHangs) {
  const Json report = run("bandwidth launch", card_whose_add([] { os::sleep_s(1e6); }), "add");
  EXPECT_EQ(report.at("meta").at("status"), "interrupted");
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("interrupted", "not_run"));
  EXPECT_THAT(statuses(report.at("cases")), ElementsAre("ok"));
}

TEST(Run, AHangCostsItsSectionAlone) {
  Plan plan = make_plan(
      {.only = std::vector<std::string>{"bandwidth launch"}, .iters = "3", .deterministic = true});
  plan.case_timeout_s = 5;
  Listener listener;
  const Json report = Json::parse(
      render::to_json(run_bench(plan, listener, card_whose_add([] { os::sleep_s(1e6); }))));
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("failed", "complete"));
  EXPECT_THAT(report.at("cases").at(1).at("reason"), HasSubstr("no answer for 5 s"));
}

TEST(Run, SizesShrinkToFitAndSaySo) {
  const Json report = run("bandwidth", card_with({.free_bytes = 70 * kMiB}));
  const Json& copy = report.at("cases").at(0);
  EXPECT_EQ(copy.at("shrunk_from"), "256 MiB of fp32");
  EXPECT_EQ(copy.at("shrunk_for"), "memory");
  EXPECT_EQ(copy.at("workload"), "32 MiB of fp32");
  EXPECT_EQ(copy.at("memory").at("peak_allocated_bytes"), 64 * kMiB);
  EXPECT_DOUBLE_EQ(copy.at("value"),
                   2.0 * 32 * kMiB / 1e6 / copy.at("timing").at("median_ms").get<double>());
}

TEST(Run, NoRoomAtAllIsAnAnswerNotAFailure) {
  const Json report = run("bandwidth", card_with({.free_bytes = kMiB}));
  EXPECT_EQ(report.at("meta").at("status"), "complete");
  EXPECT_THAT(statuses(report.at("cases")), ::testing::Each("out_of_memory"));
}

TEST(Run, PageableStandsInWhenPinningFails) {
  const Json pcie = run("pcie", card_with({.can_pin = false})).at("pcie");
  EXPECT_EQ(pcie.at("h2d_pinned"), false);
  EXPECT_GT(pcie.at("h2d_GBps"), 0);
  EXPECT_EQ(pcie.at("h2d_GBps"), pcie.at("h2d_pageable_GBps"));
  EXPECT_FALSE(pcie.contains("h2d_GBps_reason"));
}

TEST(Run, LaunchesThatGoMissingAreAWrongResult) {
  const Json report = run("launch", [](const DeviceRequest&) {
    return OpenDevice{std::make_unique<RewritingBackend>(
        std::make_unique<FakeGpu>(), [](const Operation&, const auto&) {
          return std::vector<Kernel>{{.launch = [](const Operands&) {}}};
        })};
  });
  EXPECT_EQ(report.at("cases").at(0).at("status"), "wrong_result");
}

TEST(Run, ACrossoverWithoutPinningSaysPageable) {
  const Json crossover =
      run("crossover", card_with({.free_bytes = 16 * kKiB, .can_pin = false})).at("crossover");
  EXPECT_EQ(crossover.at("sum").at("pinned"), false);
  EXPECT_THAT(crossover.at("gemm").at("verdict"), HasSubstr("Between 16³ and 32³"));
  EXPECT_THAT(crossover.at("gemm").at("verdict"), HasSubstr("with pageable copies"));
}

TEST(Run, AWrongResultAtOneSizeLeavesItsSweepWithoutAVerdict) {
  const Json report = run("crossover", [](const DeviceRequest&) {
    return OpenDevice{std::make_unique<RewritingBackend>(
        std::make_unique<FakeGpu>(testing::Faults{.free_bytes = 64 * kKiB}),
        [](const Operation& operation, const auto& real) {
          const bool spoilt = operation == Operation(op::WeightedDistance{4096});
          return real(spoilt ? op::WeightedDistance{4095} : operation);
        })};
  });
  EXPECT_EQ(report.at("meta").at("status"), "failed");
  EXPECT_TRUE(report.at("crossover").at("gemm").at("verdict").is_string());
  EXPECT_THAT(report.at("crossover").at("sum").at("verdict_reason"), HasSubstr("the error is"));
}

// Its kernels are refused, with every thread count that was set so far as the reason.
class ThreadTeller final : public testing::ForwardingBackend {
 public:
  ThreadTeller() : ForwardingBackend(open_device(parse_device("cpu")).backend) {}

  const DeviceInfo& device() const override { return device_; }
  void use_threads(int count) override { counts_ += fmt::format("{} ", count); }
  std::vector<Kernel> lower(const Operation& /*operation*/) override { throw Unsupported(counts_); }

 private:
  DeviceInfo device_{.id = "cpu", .processors = 3, .cache_bytes = kMiB};
  std::string counts_;
};

TEST(Run, AllThreadsAreRestoredAfterEachCountHoweverItEnds) {
  const Json report =
      run("cpu", [](const DeviceRequest&) { return OpenDevice{std::make_unique<ThreadTeller>()}; });
  EXPECT_EQ(report.at("cpu").at("scaling").at(2).at("tflops_reason"), "1 3 2 3 3 ");
}

// A burn of a second, on a device where `fault` may spoil or drop the matmul with that number.
Json burn_with(const std::string& device,
               const std::function<void(Backend&, int, const Operands&, const Kernel&)>& fault) {
  const auto open = [&](const DeviceRequest&) {
    std::unique_ptr<Backend> inner = open_device(parse_device(device)).backend;
    Backend* const backend = inner.get();
    return OpenDevice{std::make_unique<RewritingBackend>(
        std::move(inner), [=](const Operation& operation, const auto& real) {
          Kernel kernel = real(operation).at(0);
          if (std::holds_alternative<op::Gemm>(operation)) {
            kernel.launch = [=, number = 0, whole = kernel](const Operands& operands) mutable {
              fault(*backend, ++number, operands, whole);
            };
          }
          return std::vector{kernel};
        })};
  };
  Listener listener;
  return Json::parse(render::to_json(run_bench(make_plan({.burn = "1"}), listener, open)));
}

void expect_one_spoilt_word_found(const std::string& device) {
  const Json report = burn_with(
      device, [](Backend& backend, int number, const Operands& operands, const Kernel& kernel) {
        kernel.launch(operands);
        if (number == 9) {
          const Tensor block{.count = 100'000, .storage = {std::shared_ptr<void>(), operands.out}};
          backend.fill(block.slice(77'777, 1), {.seed = 1});
        }
      });
  EXPECT_EQ(report.at("meta").at("status"), "failed");
  EXPECT_EQ(report.at("health").at("problems").at(0).at("cause"), "wrong-results");
  EXPECT_THAT(report.at("burn").at("tflops_reason"), HasSubstr("in 1 words"));
}

TEST(Burn, FindsOneSpoiltWord) {
  if (testing::is_emulated()) {
    GTEST_SKIP() << testing::kTooSlowToEmulate;
  }
  expect_one_spoilt_word_found("cpu");
}

TEST(Burn, OnARealGpuFindsOneSpoiltWord) {
  try {
    expect_one_spoilt_word_found("cuda");
  } catch (const UsageError& error) {
    ASSERT_TRUE(testing::means_no_gpu(error.what())) << error.what();
    GTEST_SKIP() << error.what();
  }
}

TEST(Run, OnARealGpuAFaultingKernelCostsItsSectionAlone) {
  const auto faulting_card = [](const DeviceRequest&) {
    return OpenDevice{std::make_unique<RewritingBackend>(
        open_device(parse_device("cuda")).backend,
        [](const Operation& operation, const auto& real) {
          std::vector<Kernel> kernels = real(operation);
          if (std::holds_alternative<op::Add>(operation)) {
            kernels.at(0).launch = [add = kernels.at(0).launch](const Operands&) { add({}); };
          }
          return kernels;
        })};
  };
  Json report;
  try {
    report = run("bandwidth launch", faulting_card);
  } catch (const UsageError& error) {
    ASSERT_TRUE(testing::means_no_gpu(error.what())) << error.what();
    GTEST_SKIP() << error.what();
  }
  EXPECT_THAT(report.at("bandwidth").at("elem_add_GBps_reason"),
              HasSubstr("illegal memory access"));
  // The driver logs the bad address as an Xid, which is no fault of the card's.
  if (const Json& xids = report.at("afterwards").at("xids"); !xids.is_null()) {
    EXPECT_FALSE(xids.empty());
  }
  EXPECT_EQ(report.at("health").at("problems").size(), 1);
  EXPECT_THAT(statuses(report.at("sections")), ElementsAre("failed", "complete"));
}

}  // namespace
}  // namespace gpuscope::bench
