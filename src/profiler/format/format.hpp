#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "base/output/recording_mark.hpp"

// The layout of a recording, which docs/recording.md describes. This folder is compiled into the
// recorder too, so it uses nothing but libc and libstdc++.
namespace gpuscope::recording {

inline constexpr std::string_view kVersionLine = "1\n";
inline constexpr std::string_view kChunkMark = "\xc7gs\x01";

// Each process appends whole chunks to the one file. A chunk stands alone, but for the ids that
// earlier chunks of its process and lane have defined.
enum class Lane : std::uint8_t { calls, gpu, watcher, memory };

struct ChunkHeader {
  char mark[4];
  std::uint32_t bytes;  // Of the records that follow.
  std::uint32_t process;
  std::uint32_t lane;
  std::uint64_t checksum;  // Of the three fields before it and the records.
};

inline constexpr std::size_t kLargestChunkBytes = std::size_t{64} << 20U;

// A record is a kind, numbers and a text. Zeros at the end are not stored, so a later release may
// add numbers, and kinds. Times are nanoseconds from the program's start.
enum class Kind : std::uint8_t {
  name = 1,       // id; the text
  stack,          // id, the frames' names from the innermost
  launch_config,  // id, blocks, threads, registers, shared bytes
  run,  // the window's start, 1 if the command is masked, a launcher's rank and their count, the
        // start on the wall clock, the divisor of a hang's times, Start; the host and the command's
        // words, each ended by a NUL
  process,  // time, rank + 1, its parent's id, 1 if the parent runs the same program
  device,   // id, multiprocessors, capability, their threads, their shared bytes, memory bytes;
            // the name and the UUID, each ended by a NUL
  begin,    // time at which tracing starts
  end,      // time at which it pauses
  stop,  // time after which this writer has no more, 1 if that is a failure; from the watcher also
         // 1 if the program runs on, its exit status, the signal that ended it
  call,  // start, correlation, thread, length, name, stack, the recorder's own time, content
  kernel,    // start, correlation, length, stream, name, launch config, device, node
  copy,      // start, correlation, length, stream, bytes, CUPTI's kind, 1 if pageable, device, node
  fill,      // start, correlation, length, stream, bytes, device, node
  range,     // start, thread, length, name
  overhead,  // start, thread, length, name
  sample,    // time, process, then thread and stack for each thread whose stack has changed
  symbol,    // a frame and what it stands for from the innermost, each ended by a NUL
  dropped,   // records lost
  warning,   // a sentence; from a recorder, why it stopped
  locked,    // process, then those threads of its last sample that were asleep on a lock
  running,   // the same for those that were on a core or ready for one
  caveat,    // a sentence from a recorder that goes on
  managed,   // the process was found to hold managed memory
  exception,  // the type of the one that ended Python, and its frames from the innermost, each
              // ended by a NUL
  exit,  // the status with which a process exits, if not 0, and 1 if it had a handler for SIGTERM
  event_record,  // time, correlation, the event's handle, stream + 1
  wait,          // start, correlation, the event's handle, length, Waiter, stream + 1
  // From the watcher, each with its card's UUID as the first word. A number with "+ 1" is 0 where
  // it is unknown.
  card_users,   // other processes before the program, utilization then in percent + 1, the bytes in
                // use throughout + 1, 1 if it draws a desktop, the most bytes of the program's
                // processes + 1, the most that no listed process held
  other_count,  // time, how many other processes were listed from then on
  other_process,  // its id or 0, its most bytes + 1; the second word is its short name
  shapes_begin,   // time from which operators are recorded, and every launch has its stack
  shapes_end,     // time at which that ends
  shapes_pause,   // the start and the end of a time in which the recorder held the program up
  operators,      // JSON: those of one such window
  no_shapes,      // why operators are not recorded from here on
  matmul,         // time, thread, the name that holds cuBLASLt's descriptors
  capture,        // time at which the capture of a graph begins
  captured,       // the correlation of a launch into that graph, its blocks, its threads
  setting,        // a performance switch that the environment turns on
  view,           // time, thread, the stack of an operator that launches nothing
  // These four have: time, address, the allocator's allocated and reserved bytes afterwards, bytes,
  // pool, stack, 1 on autograd's thread, the card's free bytes + 1.
  allocation,
  release,
  memory_totals,
  failed_allocation,
  out_of_memory,  // the uncaught exception says so; the bytes asked for and allowed, each or 0
  // From the watcher, to tell a hang from a pause. hang_records.hpp has their enumerations.
  source_line,  // a frame's name, LineCall, then the first line and the LoopKind of each loop
                // around it from the outermost
  host_load,    // time, process, 1 if it is stopped, its share of a core and its children's in
                // percent, their bytes read and written a second, how many children, its job's
                // ranks, then thread and RunState for each thread
  card_load,    // the last times at which it was busy, was not fully so, and used its memory; its
                // UUID
  child_stack,  // process, its child, a stack, RunState
  interrupt,    // time at which a signal asked the program to end
  joined,  // from the watcher: time, a process that was using CUDA as the recording began, rank + 1
  marked,  // time at which the program called cudaProfilerStart
  context,  // from either writer: a process that was running before; the UUID of a card that it
            // holds
};

enum class Waiter : std::uint8_t { stream_for_event, host_for_event, host_for_stream };

// The `node` of work is 0 unless it is a graph's and CUPTI's correlation cannot be trusted. Then
// its high half tells the graphs apart, and its low half their nodes.
inline constexpr unsigned kNodeBits = 32;
// The high half of a correlation counts the times that CUPTI was attached.
inline constexpr unsigned kCorrelationBits = 32;

// One allocator on one card: PyTorch's, or the driver itself.
constexpr std::int64_t pool_of(int device, bool is_pytorch) {
  return 2 * std::int64_t{device} + (is_pytorch ? 1 : 0);
}
constexpr bool is_pytorchs(std::int64_t pool) { return pool % 2 == 1; }
constexpr std::int64_t device_of(std::int64_t pool) { return pool / 2; }

inline constexpr std::size_t kKinds = 128;
inline constexpr std::uint8_t kHasText = 0x80;
inline constexpr std::size_t kMostDeltas = 3;

// This many leading numbers are differences from the chunk's previous record of the same kind.
constexpr std::size_t deltas_of(Kind kind) {
  if (kind == Kind::call || kind == Kind::event_record || kind == Kind::wait ||
      kind == Kind::allocation || kind == Kind::release) {
    return kMostDeltas;
  }
  return kind > Kind::call && kind <= Kind::sample ? 2 : 0;
}

constexpr std::uint64_t mixed(std::uint64_t hash, std::uint64_t word) {
  const std::uint64_t product = (hash ^ word) * 0x9e3779b97f4a7c15U;
  return product ^ (product >> 29U);
}

inline std::uint64_t hash_of(std::string_view bytes, std::uint64_t seed = 0) {
  std::uint64_t hash = mixed(seed + 1, bytes.size());
  for (std::size_t at = 0; at < bytes.size(); at += sizeof hash) {
    std::uint64_t word = 0;
    const std::string_view piece = bytes.substr(at, sizeof word);
    std::memcpy(&word, piece.data(), piece.size());
    hash = mixed(hash, word);
  }
  return hash;
}

inline std::uint64_t checksum_of(const ChunkHeader& header, std::string_view records) {
  return hash_of(records, std::uint64_t{header.process} << 32U | header.lane);
}

}  // namespace gpuscope::recording
