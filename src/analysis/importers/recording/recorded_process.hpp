#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/importers/recording/graph_launches.hpp"
#include "analysis/importers/recording/recorded_shapes.hpp"
#include "analysis/importers/recording/recorded_stacks.hpp"
#include "analysis/importers/recording/recorded_waits.hpp"
#include "analysis/trace/builder.hpp"
#include "profiler/format/reader.hpp"

namespace gpuscope::trace {

// The ids that one lane of one process has defined.
struct RecordedIds {
  std::unordered_map<std::int64_t, NameId> names;  // In RecordedStacks::names.
  std::unordered_map<std::int64_t, std::uint32_t> stacks;
  std::unordered_map<std::int64_t, LaunchConfig> launch_configs;
};

// Gathers what a recording says of one process, from its recorder and from the watcher.
class RecordedProcess {
 public:
  RecordedProcess(int id, const RecordedStacks& stacks) : id_(id), stacks_(&stacks) {}

  void read(const recording::Record& record, RecordedIds& ids);

  void count_dropped(std::int64_t records) { dropped_ += records; }

  bool has_work() const { return work_ > 0; }
  // False if it was killed, or skipped its exit handlers.
  bool has_stopped() const { return stopped_ns_.has_value(); }
  // 0 unless its recorder saw it exit with another.
  int exit_status() const { return exit_status_; }
  bool has_ended_well() const { return stopped_ns_ && exit_status_ == 0 && exception_.empty(); }
  int parent() const { return parent_; }
  bool has_rank() const { return has_rank_; }
  // Its status may be no more than its answer to the SIGTERM of the process that it works for.
  bool may_have_been_terminated() const;
  // The type of its uncaught exception and then its frames from the innermost, or nothing.
  const std::vector<std::string>& exception() const { return exception_; }
  void set_exception(std::vector<std::string> words) { exception_ = std::move(words); }
  // It was killed so soon after starting CUDA that all its work may be lost.
  bool died_young(Ns end_ns) const;
  // Of processes that gave the GPU nothing, the one with the most is the program.
  std::size_t activeness() const;

  // `run` has the command and the host, and `window` is all the time that was watched.
  void finish(const std::string& file, Recorded run, Span window, Trace& trace) &&;

 private:
  struct Change {
    std::size_t tick;
    std::uint32_t stack;
  };

  NameId name_of(std::int64_t id, RecordedIds& ids);
  Correlation correlation_of(std::int64_t number);
  std::int64_t attachment_of(const recording::Record& record) const;
  void read_work(const recording::Record& record, RecordedIds& ids);
  void read_call(const recording::Record& record, RecordedIds& ids);
  void read_shapes(const recording::Record& record, RecordedIds& ids);
  void read_sample(const recording::Record& record, RecordedIds& ids);
  void read_device(const recording::Record& record);
  void read_exception(const recording::Record& record);
  void read_stop(const recording::Record& record);
  void add_exception();
  Span watched_within(Span window, const Recorded& run) const;
  void add_stack_samples(Span watched);
  void place_bursts(const Timeline& timeline, Recorded& recorded) const;

  int id_;
  const RecordedStacks* stacks_;
  TimelineBuilder builder_;
  Recorded recorded_;
  GraphLaunches graph_launches_;
  RecordedWaits waits_;
  RecordedShapes shapes_;
  std::vector<std::string> exception_;
  std::optional<UncaughtException::MemoryError> memory_error_;
  std::set<std::string> caveats_;
  std::unordered_map<NameId, NameId> own_names_;
  std::unordered_map<NameId, NameId> call_names_;  // Without "_v2" and the like.
  std::vector<Ns> ticks_ns_;
  std::map<std::int64_t, std::vector<Change>> changes_;             // By thread.
  std::map<std::int64_t, std::vector<std::size_t>> locked_ticks_;   // By thread.
  std::map<std::int64_t, std::vector<std::size_t>> running_ticks_;  // By thread.
  std::map<std::int64_t, std::int64_t> calls_;                      // How many, by thread.
  std::int64_t work_ = 0;
  std::int64_t dropped_ = 0;
  std::optional<Ns> loaded_ns_;
  std::optional<Ns> marked_ns_;
  std::optional<Ns> stopped_ns_;
  int parent_ = 0;
  int exit_status_ = 0;
  bool has_rank_ = false;
  bool runs_its_parents_program_ = false;
  bool handled_sigterm_ = false;
  bool has_failed_ = false;
  std::int64_t images_ = 0;  // After exec(), a new recorder counts its correlations anew.
};

}  // namespace gpuscope::trace
