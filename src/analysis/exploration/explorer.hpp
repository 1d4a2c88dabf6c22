#pragma once

#include <map>
#include <span>
#include <utility>
#include <vector>

#include "analysis/exploration/overview.hpp"
#include "analysis/exploration/tables.hpp"
#include "analysis/memory/layers.hpp"
#include "analysis/time_samples.hpp"

namespace gpuscope::analysis::exploration {

// Gathers an Exploration. It is shown each device in turn, as one rank is in memory at a time. The
// first chooses the windows: where ranks work together, a slow step is slow on all of them.
class Explorer {
 public:
  explicit Explorer(const trace::Trace& trace);
  Explorer(const Explorer&) = delete;
  Explorer& operator=(const Explorer&) = delete;
  Explorer(Explorer&&) = delete;
  Explorer& operator=(Explorer&&) = delete;
  ~Explorer() = default;

  // Of a large job, only the first few are kept, and the subject.
  void add_device(const DeviceAnalysis& analysis, bool is_subject = false);
  void add_samples(const DeviceAnalysis& subject, std::span<const TimeSample> samples);
  void add_memory(const MemoryLayers& memory);

  Exploration finish() &&;

 private:
  std::vector<Sample> rows_of(const DeviceAnalysis& subject, std::span<const TimeSample> samples);
  std::string device_name(const DeviceAnalysis& analysis) const;
  Ns origin_shift_ns(const trace::Timeline& timeline) const;

  Exploration exploration_;
  Tables tables_{exploration_};
  std::size_t device_count_ = 0;
  bool has_ranks_ = false;
  const trace::Timeline* first_ = nullptr;
  std::vector<Window> windows_;
  std::map<std::pair<const trace::Timeline*, int>, std::size_t>
      places_;  // Among the devices drawn.
  bool has_cut_a_window_ = false;
  bool has_other_clock_ = false;
};

}  // namespace gpuscope::analysis::exploration
