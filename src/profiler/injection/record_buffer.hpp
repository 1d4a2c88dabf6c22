#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string>

#include "profiler/format/settings.hpp"
#include "profiler/format/writer.hpp"

namespace gpuscope::injection {

using Ns = std::int64_t;
using recording::Kind;

inline constexpr Ns kMillisecond = 1'000'000;

// This process's records on their way to the file. The GPU's have a lane of their own, so that
// decoding a buffer of them never holds up a launch.
class RecordBuffer {
 public:
  explicit RecordBuffer(recording::Settings settings);

  const recording::Settings& settings() const { return settings_; }
  Ns now_ns() const { return recording::wall_clock_ns() - settings_.origin_ns; }

  // The window's end, which may be brought forward.
  Ns end_ns() const { return end_ns_; }
  void end_by(Ns time_ns) { end_ns_ = std::min<Ns>(end_ns_, time_ns); }

  // `write` is given the lane's Writer, and has it to itself. Nothing is written while the disk is
  // far behind.
  template <class Write>
  void write(recording::Lane lane, const Write& write) {
    Locked& locked = lane == recording::Lane::gpu ? gpu_ : calls_;
    const std::scoped_lock lock(locked.mutex);
    if (locked.writer.pending_bytes() < kMostPendingBytes) {
      write(locked.writer);
    } else {
      ++dropped_;
    }
  }

  // The same for the lane of allocations. It drops nothing, since its events have to add up.
  template <class Write>
  void write_memory(const Write& write) {
    const std::scoped_lock lock(memory_.mutex);
    write(memory_.writer);
  }

  void note(Kind kind, std::initializer_list<std::int64_t> numbers, std::string_view text = {});
  void count_dropped(std::size_t records) { dropped_ += static_cast<std::int64_t>(records); }

  // CUPTI counts from 1 again each time that it is attached.
  static std::int64_t correlation(std::uint32_t number) {
    return static_cast<std::int64_t>(attachments() << recording::kCorrelationBits | number);
  }
  static void count_attachment() { ++attachments(); }
  static bool was_attached_again() { return attachments() > 1; }

  // Throws std::runtime_error when the file takes no more.
  void flush();

 private:
  static constexpr std::size_t kMostPendingBytes = std::size_t{4} << 20U;

  struct Locked {
    recording::Writer writer;
    std::mutex mutex;
  };

  // Of the process, also in its earlier recordings.
  static std::atomic<std::uint64_t>& attachments() {
    static std::atomic<std::uint64_t> count = 0;
    return count;
  }

  recording::Settings settings_;
  Locked calls_;
  Locked gpu_;
  Locked memory_;
  std::mutex flushing_;
  std::atomic<std::int64_t> dropped_ = 0;
  std::atomic<Ns> end_ns_;
};

}  // namespace gpuscope::injection
