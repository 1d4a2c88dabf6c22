#include "team/courier.hpp"

#include <fmt/format.h>

#include "bench/workloads/exchange.hpp"
#include "os/clock.hpp"
#include "team/mpi.hpp"

namespace gpuscope::team {
namespace {

bench::Tried try_collective(Mpi& mpi, const bench::Trial& trial) try {
  const std::unique_ptr<Backend> cpu = open_device({.kind = DeviceRequest::Kind::cpu}).backend;
  cpu->use_threads(1);
  return bench::Exchange(*cpu, mpi.rank(), trial.count).run(mpi, trial);
} catch (const Error& error) {
  return {.failure = error.what()};
}

void carry_letters(os::LineSocket& parent, Mpi& mpi) {
  // MPI cannot be waited on together with a socket, and its own waiting would take a whole core
  // from what is being measured. So it is asked: often after a letter, and seldom in a lull.
  constexpr double kLullS = 0.05;
  double busy_s = 0;
  bool is_stopped = false;
  while (!parent.finished() && (!is_stopped || mpi.has_letters_under_way())) {
    for (const Letter& letter : mpi.collect()) {
      parent.send(encode(letter));
      busy_s = os::monotonic_s();
    }
    const int wait_ms = os::monotonic_s() - busy_s < kLullS ? 1 : 20;
    for (auto line = parent.read_line(wait_ms); line; line = parent.read_line(0)) {
      const Message message = decode(*line);
      if (const auto* const letter = std::get_if<Letter>(&message)) {
        mpi.post(*letter);
      } else if (const auto* const trial = std::get_if<bench::Trial>(&message)) {
        parent.send(encode(try_collective(mpi, *trial)));
      }
      is_stopped = is_stopped || std::holds_alternative<Stop>(message);
      busy_s = os::monotonic_s();
    }
  }
}

}  // namespace

void run_courier(os::LineSocket& parent, int expected_ranks) {
  std::unique_ptr<Mpi> mpi;
  try {
    mpi = start_mpi();
  } catch (const Error& error) {
    parent.send(encode(Connected{error.what()}));
    return;
  }
  if (mpi->ranks() == expected_ranks) {
    parent.send(encode(Connected{}));
    carry_letters(parent, *mpi);
    mpi->finalize();
    return;
  }
  const Connected refusal{fmt::format(
      "MPI sees {} of the {} ranks, so it is not the launcher's (use srun --mpi=pmix or pmi2, or "
      "give the right library in GPUSCOPE_MPI)",
      mpi->ranks(), expected_ranks)};
  mpi->finalize();
  parent.send(encode(refusal));
}

}  // namespace gpuscope::team
