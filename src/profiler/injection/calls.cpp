#include "profiler/injection/calls.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "profiler/injection/polls.hpp"
#include "profiler/injection/stack_ids.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {
namespace {

using recording::Writer;

// The call that this thread is in. It has no destructor, since calls come during a thread's exit.
struct OpenCall {
  std::uint32_t correlation;
  Ns start_ns;
  std::int64_t stack;
};

OpenCall& open_call() {
  thread_local OpenCall call{};
  return call;
}

struct Polling {
  // A thread that has given the GPU nothing, such as NCCL's watchdog, holds up no launch.
  bool feeds_gpu = false;
  std::int64_t stack = 0;
  Polls polls;
};

Polling& polling() {
  static_assert(std::is_trivially_destructible_v<Polling>);
  thread_local Polling own;
  return own;
}

bool has_any(std::string_view name, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return name.find(part) != std::string_view::npos; });
}

// A hash of an upload's size and of bytes from all over it; 0 for a small one. The kernel does the
// reading, so a pointer that is not the host's cannot crash the program.
std::uint32_t content_of(const cuMemcpyHtoD_v2_params& upload) {
  constexpr std::size_t kSpots = 32;
  constexpr std::size_t kSpotBytes = 64;
  if (upload.ByteCount < (std::size_t{512} << 10U)) {
    return 0;
  }
  std::array<iovec, kSpots> spots{};
  const std::size_t stride = upload.ByteCount / kSpots;
  for (std::size_t at = 0; at < kSpots; ++at) {
    // Off the stride, which might meet the same padded column of each row.
    const std::size_t offset = at * stride + recording::mixed(at, 1) % (stride - kSpotBytes);
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): iovec has no const form.
    spots.at(at) = {static_cast<char*>(const_cast<void*>(upload.srcHost)) + offset / 8 * 8,
                    kSpotBytes};
  }
  std::array<char, kSpots * kSpotBytes> bytes{};
  const iovec into{bytes.data(), bytes.size()};
  if (::process_vm_readv(::getpid(), &into, 1, spots.data(), kSpots, 0) != std::ssize(bytes)) {
    return 0;
  }
  const std::string_view read(bytes.data(), bytes.size());
  // Sparse data looks the same wherever it is read, so then the buffer has to be the same too.
  const bool is_uniform = read.substr(8) == read.substr(0, read.size() - 8);
  const std::uint64_t seed = recording::mixed(
      upload.ByteCount, is_uniform ? reinterpret_cast<std::uintptr_t>(upload.srcHost) : 0);
  return static_cast<std::uint32_t>(recording::hash_of(read, seed)) | 1U;
}

}  // namespace

std::optional<Role> role_of(std::string_view function) {
  if (has_any(function, {"cu64", "Node", "HostFunc", "Granularity", "Properties", "GetLoading"})) {
    return std::nullopt;
  }
  if (has_any(function, {"cuStreamBeginCapture", "cuStreamBeginRecapture"})) {
    return Role::begins_capture;
  }
  if (has_any(function, {"cuStreamEndCapture"})) {
    return Role::ends_capture;
  }
  if (function == "cuProfilerStart" || function == "cuProfilerStop") {
    return function.ends_with("Start") ? Role::starts_profiling : Role::stops_profiling;
  }
  if (has_any(function, {"cuLaunch", "cuGraphLaunch", "cuMemset"})) {
    return Role::launch;
  }
  if (has_any(function, {"cuMemcpyHtoD_v2", "cuMemcpyHtoDAsync_v2"})) {
    return Role::upload;
  }
  if (has_any(function, {"Synchronize"})) {
    return Role::wait;
  }
  if (has_any(function, {"cuEventQuery", "cuStreamQuery"})) {
    return Role::poll;
  }
  if (has_any(function, {"cuEventRecord", "cuStreamWaitEvent"})) {
    return Role::orders_streams;
  }
  if (has_any(function,
              {"cuMemcpy", "cuMemPrefetch", "cuMemAlloc", "cuMemFree", "cuMemHostAlloc",
               "cuMemHostRegister", "cuMemHostUnregister", "cuMemCreate", "cuMemRelease",
               "cuMemMap", "cuMemUnmap", "cuMemSetAccess", "cuMemPoolTrim", "cuModuleLoad",
               "cuLibraryLoad", "cuLinkComplete", "cuLinkAdd", "cuGraphInstantiate"})) {
    return Role::other;
  }
  return std::nullopt;
}

std::int64_t Calls::stack_id(Allowance& allowance, Ns now_ns, Writer& writer) {
  constexpr Ns kOneIn = 100;
  allowance.balance_ns =
      std::min(allowance.balance_ns + std::max<Ns>(0, now_ns - allowance.earned_until_ns) / kOneIn,
               kMillisecond);
  allowance.earned_until_ns = now_ns;
  const bool takes_all = takes_every_stack_;
  if (takes_all) {
    own_stack_.capture_with_modules(frames_);
  } else if (allowance.balance_ns > 0) {
    own_stack_.capture(frames_);
  } else {
    return 0;
  }
  if (takes_all && listed_frames_.insert(hash_of_stack(frames_)).second) {
    for (const stacks::RawFrame& frame : frames_) {
      if (listed_frames_.insert(hash_of_frame(frame)).second) {
        new_frames_.push_back(own_stack_.describe(frame));
      }
    }
  }
  const std::int64_t id = id_of_stack(frames_, own_stack_, writer);
  // One slow capture, as when the thread loses its core, must not blind the next second.
  allowance.balance_ns -= takes_all ? 0 : std::min(buffer_->now_ns() - now_ns, kMillisecond / 10);
  return id;
}

void Calls::note_stack() {
  buffer_->write(recording::Lane::calls, [&](Writer& writer) {
    if (const std::int64_t stack = stack_id(for_the_rest_, buffer_->now_ns(), writer)) {
      writer.add(Kind::view, {buffer_->now_ns(), own_thread(), stack});
    }
  });
}

std::vector<std::string> Calls::take_frames() {
  std::vector<std::string> frames;
  buffer_->write(recording::Lane::calls,
                 [&](const Writer& /*writer*/) { frames = std::exchange(new_frames_, {}); });
  return frames;
}

void Calls::enter(Role role, const CUpti_CallbackData& call) {
  OpenCall& open = open_call() = {call.correlationId, buffer_->now_ns(), 0};
  const Ns now_ns = open.start_ns;
  Polling& own = polling();
  own.feeds_gpu = own.feeds_gpu || role == Role::launch || role == Role::upload;
  const std::optional<Ns> polled_since_ns = own.polls.interrupt(now_ns);
  // Before a wait the time is free, and after it the GPU is idle. For a launch it is the reverse.
  if (role == Role::wait) {
    open.start_ns = polled_since_ns.value_or(now_ns);
    buffer_->write(recording::Lane::calls,
                   [&](Writer& writer) { open.stack = stack_id(for_the_rest_, now_ns, writer); });
  }
}

std::optional<CallTime> Calls::leave(Role role, const CUpti_CallbackData& call) {
  OpenCall open = std::exchange(open_call(), {});
  if (open.start_ns == 0 || open.correlation != call.correlationId) {
    return std::nullopt;
  }
  const Ns returned_ns = buffer_->now_ns();
  const std::uint32_t content =
      role == Role::upload
          ? content_of(*static_cast<const cuMemcpyHtoD_v2_params*>(call.functionParams))
          : 0;
  buffer_->write(recording::Lane::calls, [&](Writer& writer) {
    if (role != Role::wait) {
      open.stack =
          stack_id(role == Role::launch ? for_launches_ : for_the_rest_, returned_ns, writer);
    }
    const std::int64_t name = writer.name(call.functionName);
    const bool took_time = content != 0 || (role != Role::wait && open.stack != 0);
    const Ns end_ns = took_time ? buffer_->now_ns() : returned_ns;
    writer.add(Kind::call,
               {open.start_ns, RecordBuffer::correlation(open.correlation), own_thread(),
                end_ns - open.start_ns, name, open.stack, end_ns - returned_ns, content});
  });
  return CallTime{open.start_ns, returned_ns - open.start_ns, open.stack};
}

std::optional<CallTime> Calls::poll(const CUpti_CallbackData& call) {
  Polling& own = polling();
  if (!own.feeds_gpu) {
    return std::nullopt;
  }
  // The event or the stream is the only parameter.
  const void* const handle = static_cast<const cuEventQuery_params*>(call.functionParams)->hEvent;
  const Ns now_ns = buffer_->now_ns();
  if (*static_cast<const CUresult*>(call.functionReturnValue) == CUDA_ERROR_NOT_READY) {
    if (own.polls.not_ready(handle, now_ns)) {
      buffer_->write(recording::Lane::calls,
                     [&](Writer& writer) { own.stack = stack_id(for_the_rest_, now_ns, writer); });
    }
    return std::nullopt;
  }
  const std::optional<Ns> start_ns = own.polls.ready(handle, now_ns);
  if (start_ns) {
    const std::string_view function = call.functionName;
    const std::string name =
        std::string(function.substr(0, function.find('_'))).append(recording::kPollingSuffix);
    buffer_->write(recording::Lane::calls, [&](Writer& writer) {
      writer.add(Kind::call, {*start_ns, RecordBuffer::correlation(call.correlationId),
                              own_thread(), now_ns - *start_ns, writer.name(name), own.stack});
    });
  }
  return start_ns ? std::optional(CallTime{*start_ns, now_ns - *start_ns}) : std::nullopt;
}

}  // namespace gpuscope::injection
