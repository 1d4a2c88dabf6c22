#pragma once

#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "bench/result.hpp"

namespace gpuscope::fleet {

struct Figure {
  std::string id;
  std::string workload;
  std::optional<int> revision;
  std::string unit;
  bool higher_is_better = true;
  double value = 0;
  double at_best = 0;  // The better end of its confidence interval.
  bool decides = false;
};

// What a fleet needs of one report: little enough to hold thousands.
struct FleetDevice {
  std::string source;
  std::time_t start_time = 0;
  bench::Progress status = bench::Progress::complete;
  std::optional<bench::Place> place;
  std::string host;
  std::string device;
  std::optional<std::string> uuid;
  std::string model;
  int processors = 0;
  std::optional<double> power_limit_w;
  std::optional<int> link_gen;
  std::optional<int> link_width;
  std::optional<std::string> driver;
  std::optional<double> core_wait_share;  // The median of its sections'.
  std::vector<bench::Problem> problems;
  std::optional<std::string> missing_evidence;
  std::vector<Figure> figures;
  std::map<std::string, double> links;  // GB/s, by the case of `interconnect`.
};

FleetDevice fleet_device_of(const bench::BenchResult& result, std::string source);

}  // namespace gpuscope::fleet
