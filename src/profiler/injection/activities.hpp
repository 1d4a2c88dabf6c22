#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "profiler/injection/cupti_clock.hpp"
#include "profiler/injection/driver.hpp"
#include "profiler/injection/record_buffer.hpp"

namespace gpuscope::injection {

inline constexpr std::array kActivityKinds{
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET, CUPTI_ACTIVITY_KIND_OVERHEAD};

// Lends CUPTI its buffers, and turns the GPU's records in them into ours.
class Activities {
 public:
  Activities(const Cupti& cupti, RecordBuffer& buffer) : cupti_(&cupti), buffer_(&buffer) {}
  Activities(const Activities&) = delete;
  Activities(Activities&&) = delete;
  Activities& operator=(const Activities&) = delete;
  Activities& operator=(Activities&&) = delete;
  ~Activities();

  // Empty when too many are out, and CUPTI then counts what it drops.
  std::span<std::uint8_t> lend();
  // Gives the number of pieces of work in it.
  std::int64_t take_back(std::span<std::uint8_t> buffer, std::size_t filled_bytes);
  // How many records CUPTI has lost since it was last asked.
  std::size_t take_dropped() const;

  // Between bursts CUPTI goes on reporting the kernels of graphs that it has traced before, under a
  // stale correlation. So work that starts between these two is left out.
  void pause();
  void resume();

  // Call as CUPTI is attached, and before each flush.
  void read_clock();

  // Call a few times a second. CUPTI keeps a buffer while any work in it is unfinished, so one
  // should hold only a moment's records.
  void fit_buffers_to_pace();

  // Adds a record for each device that has done its first work.
  void describe_devices(const Driver& driver);

  // Other cards or processes may wait for this one's kernels, or its kernels for them.
  // That holds for the process from then on, also in a later recording.
  static std::atomic<bool>& is_entangled();

 private:
  bool is_paused_at(Ns time_ns) const;
  bool decode(const CUpti_Activity& record, recording::Writer& writer);
  void add_kernel(const CUpti_ActivityKernel9& kernel, recording::Writer& writer);
  void add_work(Kind kind, const auto& work, std::initializer_list<std::int64_t> details,
                recording::Writer& writer);

  static constexpr std::size_t kSmallestBytes = 4096;

  struct Pause {
    Ns from_ns;
    Ns until_ns;
  };

  using Buffer = std::unique_ptr<std::uint8_t[]>;

  const Cupti* cupti_;
  RecordBuffer* buffer_;
  std::mutex lending_;
  std::map<const std::uint8_t*, Buffer> lent_;
  std::size_t lent_bytes_ = 0;
  std::size_t asked_bytes_ = 0;  // Since the last tick.
  std::size_t buffer_bytes_ = kSmallestBytes;
  // These three are under the lane's lock.
  CuptiClock clock_;
  std::deque<Pause> pauses_;  // The last few, as their records may come late.
  std::set<int> devices_;
  std::set<int> described_;
};

}  // namespace gpuscope::injection
