#pragma once

#include <array>
#include <initializer_list>
#include <span>
#include <string>
#include <system_error>
#include <unordered_map>

#include "profiler/format/format.hpp"
#include "profiler/format/settings.hpp"

// The injected library links only glibc, so the format has varints and a checksum of its own.
namespace gpuscope::recording {

// Gathers one lane's records into chunks.
class Writer {
 public:
  Writer(int process, Lane lane);

  void add(Kind kind, std::span<const std::int64_t> numbers, std::string_view text = {});
  void add(Kind kind, std::initializer_list<std::int64_t> numbers, std::string_view text = {}) {
    add(kind, std::span(numbers.begin(), numbers.size()), text);
  }

  // The id of whatever has this hash. The first time, `define` is given the id to add its record.
  template <class Define>
  std::int64_t id_of(std::uint64_t hash, const Define& define) {
    if (const auto known = ids_.find(hash); known != ids_.end()) {
      return known->second;
    }
    // Forgetting bounds the memory, and costs only that things are defined again.
    constexpr std::size_t kMostIds = 100'000;
    if (ids_.size() >= kMostIds) {
      ids_.clear();
    }
    const std::int64_t id = ++last_id_;
    define(id);
    ids_.emplace(hash, id);
    return id;
  }

  std::int64_t name(std::string_view text);

  std::size_t pending_bytes() const { return chunk_.size(); }
  // The chunk of all that was added since the last one; empty if that is nothing.
  std::string take();

 private:
  ChunkHeader header_{};
  std::string chunk_;
  std::array<std::array<std::uint64_t, kMostDeltas>, kKinds> previous_{};
  std::unordered_map<std::uint64_t, std::int64_t> ids_;
  std::int64_t last_id_ = 0;
};

// In one write, so that processes do not interleave. The file is open for that moment only: a
// program may close descriptors that it does not know, and use their numbers again.
// A process that has outlived its run may find a later run's file there, and is refused.
std::error_code append(const Settings& settings, std::string_view bytes);

// Where a recording did not begin with the program, its watcher locks the file for as long as it
// wants records. So one that is killed leaves no recorder running.
bool is_still_wanted(const Settings& settings);

}  // namespace gpuscope::recording
