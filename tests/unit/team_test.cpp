#include <gmock/gmock.h>
#include <sched.h>

#include "fakes/temporary_folder.hpp"
#include "os/host.hpp"
#include "team/coordinator.hpp"
#include "team/seating.hpp"

namespace gpuscope::team {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

Hello hello_from(const std::string& host, const std::vector<std::string>& uuids) {
  std::vector<Card> cards;
  cards.reserve(uuids.size());
  for (const std::string& uuid : uuids) {
    cards.push_back({static_cast<int>(cards.size()), uuid});
  }
  return {.host = host, .cards = uuids.empty() ? Missing{"no driver"} : Maybe(cards)};
}

Coordinator seated_ranks(int ranks) {
  Coordinator coordinator(ranks, "job", 60, 0);
  for (int rank = 0; rank < ranks; ++rank) {
    coordinator.receive(rank, hello_from("host", {}), 0);
    coordinator.receive(rank, Standing{}, 0);
  }
  coordinator.tick(0);
  coordinator.take_mail();
  return coordinator;
}

std::vector<int> released(Coordinator& coordinator, double now_s) {
  coordinator.tick(now_s);
  std::vector<int> ranks;
  for (const auto& [rank, message] : coordinator.take_mail()) {
    if (std::holds_alternative<bench::Met>(message)) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::vector<std::string> causes_after_a_minute(Coordinator& coordinator, int ranks_that_beat) {
  for (int now_s = 1; now_s < 65; ++now_s) {
    for (int rank = 0; rank < ranks_that_beat; ++rank) {
      coordinator.receive(rank, Beat{}, now_s);
    }
    coordinator.tick(now_s);
  }
  std::vector<std::string> causes;
  for (const fleet::Entrant& one : coordinator.gathered().entrants) {
    causes.push_back(one.problems.empty() ? "" : one.problems.front().cause);
  }
  return causes;
}

TEST(Seating, RanksDealtRoundTheHostsGetACardAndATurnEach) {
  const Hello one = hello_from("one", {"a", "b"});
  const Hello two = hello_from("two", {"c", "d"});
  std::vector<std::string> seats;
  for (const Maybe<Welcome>& welcome : seat_ranks({one, two, one, two}, "job")) {
    seats.push_back(welcome->card.value_or(Card{}).uuid + std::to_string(welcome->seat.place.turn));
  }
  EXPECT_THAT(seats, ElementsAre("a0", "c0", "b1", "d1"));
}

TEST(Seating, AHostThatHasLostItsGpusIsNotMeasuredAsACpu) {
  const auto seats = seat_ranks({hello_from("one", {"a"}), hello_from("two", {})}, "job");
  EXPECT_TRUE(seats[0]);
  EXPECT_EQ(seats[1].reason(), "no driver");
}

TEST(Seating, TwoRanksCannotNameOneCard) {
  Hello hello = hello_from("one", {"a", "b"});
  hello.request = {.kind = DeviceRequest::Kind::cuda, .index = 1};
  EXPECT_THAT([&] { seat_ranks({hello, hello}, "job"); },
              ::testing::ThrowsMessage<UsageError>(HasSubstr("the same GPU")));
}

TEST(Coordinator, OnlyTheEarliestGoOnAndOnlyWhenAllWait) {
  Coordinator coordinator = seated_ranks(3);
  coordinator.receive(0, bench::Meeting{0, 0}, 0);
  coordinator.receive(1, bench::Meeting{0, 1}, 0);
  EXPECT_THAT(released(coordinator, 0), IsEmpty());
  coordinator.receive(2, bench::Meeting{0, 0}, 0);
  EXPECT_THAT(released(coordinator, 0), ElementsAre(0, 2));
  coordinator.receive(0, bench::Meeting{1, 0}, 0);
  EXPECT_THAT(released(coordinator, 0), IsEmpty());
  coordinator.receive(2, Left{}, 0);
  EXPECT_THAT(released(coordinator, 0), ElementsAre(1));
}

TEST(Coordinator, AMeetingGivesTheFirstTextAndTheLargestNumber) {
  Coordinator coordinator = seated_ranks(2);
  coordinator.receive(1, bench::Meeting{.number = -2}, 0);
  coordinator.receive(0, bench::Meeting{.text = "id", .number = -5}, 0);
  coordinator.tick(0);
  const auto met = std::get<bench::Met>(coordinator.take_mail().at(1).second);
  EXPECT_EQ(std::tie(met.present, met.text, met.number), std::tuple(2, "id", -2));
}

TEST(Coordinator, OnlyTheSilentRankIsBlamed) {
  Coordinator coordinator = seated_ranks(3);
  EXPECT_THAT(causes_after_a_minute(coordinator, 2), ElementsAre("", "", "no-answer"));
}

TEST(Coordinator, WhenAllFallSilentTheNetworkIsBlamed) {
  Coordinator coordinator = seated_ranks(3);
  EXPECT_THAT(causes_after_a_minute(coordinator, 1), ElementsAre("", "cut-off", "cut-off"));
}

TEST(Coordinator, ItsOwnPauseIsNoRanksFault) {
  Coordinator coordinator = seated_ranks(3);
  coordinator.tick(1000);
  EXPECT_TRUE(coordinator.all_answer());
}

TEST(Numa, ACardsCpusAreReadUnderLinuxsNameForIt) {
  const testing::TemporaryFolder root;
  root.write("sys/bus/pci/devices/0000:3b:00.0/local_cpulist", "4-6,68\n");
  root.write("sys/bus/pci/devices/10000:01:00.0/local_cpulist", "0\n");
  EXPECT_THAT(os::cpus_next_to("00000000:3B:00.0", root.path()), ElementsAre(4, 5, 6, 68));
  EXPECT_THAT(os::cpus_next_to("00010000:01:00.0", root.path()), ElementsAre(0));
  EXPECT_THAT(os::cpus_next_to("00000000:AF:00.0", root.path()), IsEmpty());
}

TEST(Numa, ABindingNeverLeavesTheCpusThatWereAllowed) {
  const int first = os::allowed_cpus().front();
  const auto binds_to_the_first_alone = [&] {
    const bool is_right = !os::keep_to_cpus({1 << 15}) && os::keep_to_cpus({first, 1 << 15}) &&
                          ::sched_getcpu() == first && os::allowed_cpus() == std::vector{first};
    std::_Exit(is_right ? 0 : 1);
  };
  EXPECT_EXIT(binds_to_the_first_alone(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace gpuscope::team
