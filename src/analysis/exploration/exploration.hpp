#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/causes.hpp"
#include "analysis/trace/span.hpp"

// What a page lets its reader explore, at a size that does not grow with the capture.
// render/html/script/run.ts describes the same for the script. Row 0 of each table is none.
namespace gpuscope::analysis::exploration {

using trace::Ns;
using trace::Span;
using Row = std::uint32_t;

inline constexpr std::size_t kLongestTextBytes = 400;

enum class Owner : std::uint8_t { user, library, framework };

struct Frame {
  Row caller = 0;
  Row file = 0;  // Both are in `names`.
  Row function = 0;
  int line = 0;
  Owner owner = Owner::framework;

  auto operator<=>(const Frame&) const = default;
};

struct Operator {
  Row name = 0;
  Row shapes = 0;
  Row dtype = 0;
  bool is_backward = false;
  double flops_per_s = 0;  // What the card attains in its type, if it multiplies matrices.

  auto operator<=>(const Operator&) const = default;
};

// Where in the program some time comes from.
struct Origin {
  Row stack = 0;
  Row line = 0;  // The user's, as a frame with no caller.
  Row op = 0;
  Row module = 0;  // In `names`.

  auto operator<=>(const Origin&) const = default;
};

// As a TimeSample.
struct Sample {
  Row origin = 0;
  Row kernel = 0;  // Its short name, which its whole name follows. 0 for idle time.
  Cause cause = Cause::work;
  double ns = 0;
  std::int64_t launches = 0;
  double flops = 0;
  double bytes = 0;
  double limit_ns = 0;
};

struct Event : Span {
  Row name = 0;
  Row origin = 0;
  std::optional<Cause> cause;
  Row launch = 0;  // A call shares it with the work that it launched.
};

enum class TrackKind : std::uint8_t { stacks, ranges, operators, calls, stream, gaps };

struct Track {
  TrackKind kind = TrackKind::calls;
  std::string name;
  std::vector<Event> events;  // By their starts.
};

// A stretch of the run. Its causes are those with most of its work, and of its idle time.
struct Bin : Span {
  double busy_share = 0;
  std::optional<Cause> work_cause;
  std::optional<Cause> idle_cause;
};

struct Device {
  std::string name;
  std::vector<Bin> bins;       // Of the time that was traced.
  std::vector<Span> detailed;  // Where its tracks have every event.
  std::vector<Track> tracks;
};

struct NamedTime : Span {
  std::string name;
};

// Every time is on the first device's clock.
struct Timeline {
  Ns end_ns = 0;
  std::vector<NamedTime> phases;
  std::vector<Span> steps;
  std::vector<NamedTime> windows;
  std::vector<Device> devices;
  std::size_t subject = 0;  // In `devices`.
  std::vector<std::string> notes;
};

struct MemoryLayer {
  std::string kind;
  Row line = 0;
  std::vector<std::int64_t> bytes;
};

// At the fullest moment of each stretch of the run.
struct Memory {
  std::vector<Ns> at_ns;
  std::vector<MemoryLayer> layers;  // They add up to what is in use.
};

struct Exploration {
  std::vector<std::string> names{""};
  std::vector<Frame> frames{Frame{}};
  std::vector<Operator> operators{Operator{}};
  std::vector<Origin> origins{Origin{}};
  std::vector<Sample> samples;
  std::vector<Sample> shaped_samples;  // For the roofline, where most of `samples` have no shapes.
  double steady_ns = 0;
  bool has_lines = true;  // Otherwise a frame has the first line of its function.
  std::optional<double> memory_bytes_per_s;
  std::string card_reference;      // "by this card's datasheet".
  std::vector<std::string> notes;  // Of the samples.
  Timeline timeline;
  Memory memory;
};

}  // namespace gpuscope::analysis::exploration
