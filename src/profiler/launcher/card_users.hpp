#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "profiler/launcher/card_census.hpp"

namespace gpuscope::launcher {

// Lists a program's processes, parents first. It reads all of /proc.
using ProcessList = std::function<std::vector<int>()>;

// Who uses each of the machine's cards, before the program and while it runs.
class CardUsers {
 public:
  // Call it before the program starts. It knows of no card where NVML is missing or hangs.
  explicit CardUsers(bool is_a_rank);
  // For a program of which these processes use CUDA already.
  explicit CardUsers(const std::vector<int>& running);

  // From any thread.
  void post(CardListing listing);
  std::vector<CardListing> take_posted();

  // `recorders` are all the program's processes that had started CUDA when the listings were made.
  void count(const std::vector<CardListing>& listings, const ProcessList& processes,
             const std::set<int>& recorders);

  // Only of the cards that the program used: who is on the others is no business of its report.
  void write(const std::set<std::string>& uuids, std::int64_t origin_ns,
             recording::Writer& writer) const;

 private:
  void take_first_census();

  bool is_a_rank_ = false;
  bool is_late_ = false;
  std::map<std::string, CardCensus> cards_;
  OwnProcesses own_;
  std::mutex posting_;
  std::vector<CardListing> posted_;
};

// As a process has that was started with an emptied environment.
bool has_cuda_without_recorder(int process);

}  // namespace gpuscope::launcher
