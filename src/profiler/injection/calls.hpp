#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "profiler/injection/driver.hpp"
#include "profiler/injection/record_buffer.hpp"
#include "profiler/stacks/own/own_stack.hpp"

namespace gpuscope::injection {

// Why a function of the driver is watched. The runtime's functions all end in the driver's.
enum class Role : std::uint8_t {
  launch,
  upload,
  wait,
  poll,
  orders_streams,  // By an event. It takes no time to speak of, and is no part of the calls' chain.
  other,
  begins_capture,
  ends_capture,
  starts_profiling,
  stops_profiling
};

struct CallTime {
  Ns start_ns = 0;
  Ns length_ns = 0;
  std::int64_t stack = 0;
};

// Nothing for the many that neither launch, wait nor allocate: watching them is what slows a
// program.
std::optional<Role> role_of(std::string_view function);

// Records the calls into the driver, and the lines that made them.
class Calls {
 public:
  explicit Calls(RecordBuffer& buffer) : buffer_(&buffer) {}

  void enter(Role role, const CUpti_CallbackData& call);
  // Gives its time, unless it began before the burst did.
  std::optional<CallTime> leave(Role role, const CUpti_CallbackData& call);
  // As a poll returns. If it ended a wait, that is recorded as one call, whose time it gives.
  std::optional<CallTime> poll(const CUpti_CallbackData& call);

  // With their modules, and whatever it costs.
  void take_every_stack(bool on) { takes_every_stack_ = on; }
  void note_stack();
  // The frames that were first seen in such stacks since the last call.
  std::vector<std::string> take_frames();

 private:
  // Time that may be spent on stacks, earned as the program runs.
  struct Allowance {
    Ns balance_ns = 0;
    Ns earned_until_ns = 0;
  };

  // 0 if the allowance is spent. Under the lane's lock.
  std::int64_t stack_id(Allowance& allowance, Ns now_ns, recording::Writer& writer);

  RecordBuffer* buffer_;
  stacks::OwnStack own_stack_;
  std::vector<stacks::RawFrame> frames_;
  Allowance for_launches_;
  Allowance for_the_rest_;
  std::atomic<bool> takes_every_stack_ = false;
  std::unordered_set<std::uint64_t> listed_frames_;
  std::vector<std::string> new_frames_;
};

}  // namespace gpuscope::injection
