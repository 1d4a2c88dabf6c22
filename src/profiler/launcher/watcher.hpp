#pragma once

#include <functional>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/os/launcher.hpp"
#include "base/os/program.hpp"
#include "profiler/format/reader.hpp"
#include "profiler/format/settings.hpp"
#include "profiler/launcher/card_users.hpp"
#include "profiler/launcher/hang_watch.hpp"
#include "profiler/launcher/marked_window.hpp"
#include "profiler/launcher/native_frames.hpp"
#include "profiler/launcher/stack_log.hpp"

namespace gpuscope::launcher {

// The part of a recording that is made from outside the program: where its threads are, and what
// its addresses stand for. It follows the file to learn which processes have a recorder.
class Watcher {
 public:
  // Starts the file. Throws std::system_error.
  Watcher(recording::Settings settings, const std::vector<std::string>& command,
          const std::optional<os::Rank>& rank, CardUsers& card_users, HangWatch& hang_watch,
          std::function<void(std::string_view)> on_name);

  // Samples once, and gives the time until it wants to again.
  double look(const ProcessList& processes);

  // Marks the time at which the count of signals that ask the program to end has risen.
  void note_interrupts(int count);

  // For a process that had started CUDA before the recording began.
  void join(int process);
  void await_recorder(int process) { awaited_.insert(process); }
  void warn(const std::string& warning);

  // Frames in this file are shown under that name.
  void rename_source(const std::string& file, const std::string& name);

  // Of a recording that did not begin with the program. They take about a second.
  void end_recorders();

  // Whether every recorder that still runs has written its last.
  bool recorders_are_done(const ProcessList& processes);

  // Whether a process has called cudaProfilerStart, and all that have or soon will are done.
  bool has_seen_mark();
  bool marked_recorders_are_done();

  // Ends the file with how the program ended, if it has, and gives a warning if it could not be
  // written.
  std::optional<std::string> close(const std::optional<os::Ending>& ending);

  // Adds how a program ended that still ran at close().
  void add_ending(const os::Ending& ending);

 private:
  std::int64_t now_ns() const { return recording::wall_clock_ns() - settings_.origin_ns; }
  void note(const recording::Record& record);
  void catch_up();
  void choose_processes(const ProcessList& processes);
  void note_cards_in(const std::vector<CardListing>& listings);
  void flush();

  recording::Settings settings_;
  recording::Writer writer_;
  os::Descriptor file_;
  recording::Reader reader_;
  std::error_code write_error_;

  CardUsers* card_users_;
  HangWatch* hang_watch_;
  std::function<void(std::string_view)> on_name_;  // May be empty.
  std::set<int> with_cuda_;                        // The recorders, and those that have joined.
  std::set<int> awaited_;  // The recorders, and those that have been told to start.
  std::set<std::pair<int, std::string>> contexts_;  // A process and a card's UUID.
  std::set<std::string> python_frames_;             // Of a block.
  int interrupts_ = 0;
  std::set<std::string> used_cards_;
  std::set<int> recorders_;
  std::set<int> stopped_;
  MarkedWindow marked_;
  std::set<int> unreached_;  // They have CUDA's driver, and not the recorder's variable.
  NativeFrames native_frames_;
  std::set<std::string> warnings_;
  std::map<int, StackLog> logs_;
  BuiltIns built_ins_;
  std::int64_t next_chores_ns_ = 0;
  std::int64_t next_census_ns_ = 0;
  std::minstd_rand jitter_{std::random_device()()};
};

}  // namespace gpuscope::launcher
