#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "analysis/importers/recording/thread_history.hpp"
#include "analysis/trace/trace.hpp"

namespace gpuscope::trace {

// A record's number as a time that a recording can have.
Ns recorded_time(std::int64_t number);

// Follows the records of one process, to know what it last gave the GPU and what it has done since.
class ProcessHistory {
 public:
  ProcessHistory(int id, Ns second_ns);

  void read_from_recorder(const recording::Record& record);
  // It was at work before the recording began, and may hang by now.
  void join(const recording::Record& record);
  void add_context(std::string_view uuid);
  void read_sample(const recording::Record& record, const SampledStacks& stacks);
  void read_host_load(const recording::Record& record);
  void read_child(const recording::Record& record, const SampledStacks& stacks);

  bool has_started_cuda() const { return has_started_cuda_; }
  bool has_ended(Ns now_ns) const;
  Ns launched_ns() const { return launched_ns_; }
  // Those on which it was seen to work, or else those that it holds.
  const std::set<std::string>& cards() const { return cards_.empty() ? held_cards_ : cards_; }

  // For how long it has given the GPU nothing that was traced, and its driving thread has not got
  // on. Only such a process can hang.
  Ns still_for_ns(Ns now_ns);
  ProcessState state(Ns now_ns, const SampledStacks& stacks);

 private:
  struct Thread {
    ThreadHistory history;
    recording::RunState run_state = recording::RunState::unknown;
    std::int64_t launches = 0;
    Ns launched_ns = 0;
    bool was_sampled = false;
  };

  // Whether each of the last readings showed it.
  using Readings = std::bitset<5>;

  Thread& thread(std::int64_t id);
  std::int64_t driving_thread(Ns now_ns);
  void read_name(const recording::Record& record);
  void read_call(const recording::Record& record);
  void read_work(const recording::Record& record);
  void note_progress(Span span);

  ProcessState state_;  // Without its threads and children.
  std::map<std::int64_t, Thread> threads_;
  std::map<int, ChildState> children_;
  std::map<std::int64_t, CallKind> call_kinds_;  // By name.
  std::set<std::string> cards_;
  std::set<std::string> held_cards_;
  bool has_started_cuda_ = false;
  std::optional<Ns> watched_ns_;  // The last sample or reading.
  std::optional<Ns> exited_ns_;
  Ns launched_ns_ = 0;

  std::int64_t last_launch_ = 0;  // These two are correlations.
  std::int64_t last_finished_ = 0;
  std::int64_t launches_since_wait_ = 0;
  std::int64_t kernels_ = 0;

  std::array<Ns, 4> readings_ns_{};  // The last, oldest first.
  Readings computed_;
  Readings children_computed_;
  Readings moved_data_;
};

}  // namespace gpuscope::trace
