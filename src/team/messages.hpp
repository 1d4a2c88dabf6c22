#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "backends/selection.hpp"
#include "bench/meeting.hpp"
#include "fleet/entrant.hpp"

// What the processes of a job tell each other. docs/architecture.md shows who talks to whom.
namespace gpuscope::team {

struct Card {
  int index = 0;
  std::string uuid;
  std::string pci_bus_id;
  bool is_near = false;  // The rank may run on some core of the card's NUMA node.
};

// From a rank to the coordinator, as are Meeting and the next three.
struct Hello {
  std::string host;
  std::string out;
  std::string work;  // What it was asked to measure, which must be the same for all.
  DeviceRequest request;
  Maybe<std::vector<Card>> cards;
};

struct Standing {
  fleet::Entrant so_far;
};

struct Remark {
  std::string warning;
};

struct Left {
  std::optional<std::string> failure;
};

// From the coordinator to a rank, as are Met and the next three.
struct Welcome {
  bench::Seat seat;
  std::optional<Card> card;  // None for the CPU.
};

// Some rank has left the collectives of this section.
struct Deserted {
  int section = 0;
};

// The ranks are separate runs, or the coordinator is lost.
struct GoAlone {};

struct Farewell {
  int status = 0;
  bool all_answer = true;  // Otherwise MPI would wait for ever to end.
};

// In both directions: a sign of life.
struct Beat {};

struct Stop {};

// Between a rank and its courier, as are Trial and Tried.
struct Connected {
  std::optional<std::string> failure;
};

struct Letter {
  int rank = 0;  // Whom it is for, or from.
  std::string line;
};

using Message =
    std::variant<Hello, Standing, Remark, Left, Welcome, Deserted, GoAlone, Farewell, Beat, Stop,
                 Connected, Letter, bench::Meeting, bench::Met, bench::Trial, bench::Tried>;

// One line each.
std::string encode(const Message& message);
Message decode(const std::string& line);

}  // namespace gpuscope::team
