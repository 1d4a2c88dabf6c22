#include <gmock/gmock.h>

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

template <class Kind>
std::vector<int> told(Coordinator& coordinator, double now_s) {
  coordinator.tick(now_s);
  std::vector<int> ranks;
  for (const auto& [rank, message] : coordinator.take_mail()) {
    if (std::holds_alternative<Kind>(message)) {
      ranks.push_back(rank);
    }
  }
  return ranks;
}

std::vector<int> released(Coordinator& coordinator, double now_s) {
  return told<bench::Met>(coordinator, now_s);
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

TEST(Seating, RanksBoundToASocketTakeItsCards) {
  const auto on_socket = [](bool first) {
    return Hello{
        .cards = std::vector<Card>{
            {0, "a", "", first}, {1, "b", "", first}, {2, "c", "", !first}, {3, "d", "", !first}}};
  };
  std::string uuids;
  for (const Maybe<Welcome>& welcome :
       seat_ranks({on_socket(true), on_socket(false), on_socket(true), on_socket(false)}, "job")) {
    uuids += welcome->card.value_or(Card{}).uuid;
  }
  EXPECT_EQ(uuids, "acbd");
}

TEST(Coordinator, CardsWithoutARankAreAWarningAndWithAllAnError) {
  const auto seat_two_on_three_cards = [](DeviceRequest::Kind kind) {
    Hello hello = hello_from("one", {"a", "b", "c"});
    hello.request.kind = kind;
    Coordinator coordinator(2, "job", 60, 0);
    coordinator.receive(0, hello, 0);
    coordinator.receive(1, hello, 0);
    coordinator.tick(0);
    return coordinator.take_warnings();
  };
  const auto names_it = HasSubstr("no rank is left for 1 GPU, such as c on one");
  EXPECT_THAT(seat_two_on_three_cards(DeviceRequest::Kind::automatic), ElementsAre(names_it));
  EXPECT_THAT([&] { seat_two_on_three_cards(DeviceRequest::Kind::all); },
              ::testing::ThrowsMessage<UsageError>(names_it));
}

TEST(Coordinator, RanksThatWaitForAnothersDriverAreNotSilent) {
  Coordinator coordinator(2, "job", 60, 0);
  coordinator.receive(0, hello_from("one", {"a"}), 0);
  for (int now_s = 0; now_s < 100; ++now_s) {
    coordinator.tick(now_s);
  }
  coordinator.receive(1, hello_from("two", {}), 100);
  EXPECT_THAT(told<Welcome>(coordinator, 100), ElementsAre(0));
  coordinator.tick(101);
  EXPECT_TRUE(coordinator.all_answer());
}

TEST(Coordinator, RanksInACollectiveHearOnceThatOneHasMovedOn) {
  Coordinator coordinator = seated_ranks(3);
  for (int rank = 0; rank < 3; ++rank) {
    coordinator.receive(rank, bench::Meeting{.binds = true}, 0);
  }
  coordinator.tick(0);
  coordinator.receive(0, bench::Meeting{.step = 1}, 0);
  EXPECT_THAT(told<Deserted>(coordinator, 0), IsEmpty());
  coordinator.receive(1, bench::Meeting{.section = 1}, 0);
  EXPECT_THAT(told<Deserted>(coordinator, 0), ::testing::Contains(2));
  EXPECT_THAT(told<Deserted>(coordinator, 0), IsEmpty());
}

TEST(Coordinator, UpToHalfOfTheRanksThatDoNotAnswerAStopAreNamed) {
  const auto last_is_blamed = [](int ranks_that_answer) {
    Coordinator coordinator = seated_ranks(4);
    coordinator.stop(1);
    for (int rank = 0; rank < ranks_that_answer; ++rank) {
      coordinator.receive(rank, Standing{}, 1.1);
    }
    coordinator.tick(2);
    EXPECT_THAT(coordinator.gathered().entrants.front().problems, IsEmpty());
    return !coordinator.gathered().entrants.back().problems.empty();
  };
  EXPECT_TRUE(last_is_blamed(3));
  EXPECT_TRUE(last_is_blamed(2));
  EXPECT_FALSE(last_is_blamed(1));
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
  EXPECT_FALSE(coordinator.has_lost_all_others());
}

TEST(Coordinator, WhenAllFallSilentTheNetworkIsBlamed) {
  Coordinator coordinator = seated_ranks(3);
  EXPECT_THAT(causes_after_a_minute(coordinator, 1), ElementsAre("", "cut-off", "cut-off"));
  EXPECT_TRUE(coordinator.has_lost_all_others());
}

TEST(Coordinator, ItsOwnPauseIsNoRanksFault) {
  Coordinator coordinator = seated_ranks(3);
  coordinator.tick(1000);
  EXPECT_TRUE(coordinator.all_answer());
}

}  // namespace
}  // namespace gpuscope::team
