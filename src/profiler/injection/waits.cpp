#include "profiler/injection/waits.hpp"

#include <cstdint>

namespace gpuscope::injection {
namespace {

using recording::Waiter;

struct WaitArguments {
  CUevent event = nullptr;
  std::optional<CUstream> stream;
};

// Each function's variants begin with the same parameters.
WaitArguments arguments_of(const WaitFunction& function, const void* parameters) {
  if (!function.waiter) {
    const auto& record = *static_cast<const cuEventRecord_params*>(parameters);
    return {record.hEvent, record.hStream};
  }
  if (function.waiter == Waiter::stream_for_event) {
    const auto& wait = *static_cast<const cuStreamWaitEvent_params*>(parameters);
    return {wait.hEvent, wait.hStream};
  }
  if (function.waiter == Waiter::host_for_event) {
    return {static_cast<const cuEventSynchronize_params*>(parameters)->hEvent};
  }
  return {nullptr, static_cast<const cuStreamSynchronize_params*>(parameters)->hStream};
}

// The number that its work has in CUPTI's records, plus 1. It is 0 if CUPTI does not know it.
std::int64_t stream_number(CUstream stream, bool is_per_thread, CUcontext context,
                           const Cupti& cupti) {
  // These two are no pointers, and CUPTI does not promise to know them.
  if (stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD) {
    is_per_thread = stream == CU_STREAM_PER_THREAD;
    stream = nullptr;
  }
  // Any stream but a default one may belong to another context than the current one.
  std::uint32_t id = 0;
  return (stream != nullptr || context != nullptr) &&
                 cupti.cuptiGetStreamIdEx(stream == nullptr ? context : nullptr, stream,
                                          is_per_thread ? 1 : 0, &id) == CUPTI_SUCCESS
             ? std::int64_t{id} + 1
             : 0;
}

}  // namespace

std::optional<WaitFunction> wait_function(std::string_view name) {
  const bool is_per_thread = name.ends_with("_ptsz");
  // A later "_v2" might have other parameters.
  name.remove_suffix(is_per_thread ? 5 : 0);
  if (name == "cuEventRecord" || name == "cuEventRecordWithFlags") {
    return WaitFunction{std::nullopt, is_per_thread};
  }
  if (name == "cuStreamWaitEvent") {
    return WaitFunction{Waiter::stream_for_event, is_per_thread};
  }
  if (name == "cuEventSynchronize" || name == "cuEventQuery") {
    return WaitFunction{Waiter::host_for_event, is_per_thread};
  }
  if (name == "cuStreamSynchronize" || name == "cuStreamQuery") {
    return WaitFunction{Waiter::host_for_stream, is_per_thread};
  }
  return std::nullopt;
}

void record_wait(const WaitFunction& function, const CUpti_CallbackData& call, CallTime time,
                 bool is_capturing, const Cupti& cupti, RecordBuffer& buffer) {
  if (call.functionParams == nullptr || (is_capturing && function.waiter)) {
    return;
  }
  const WaitArguments arguments = arguments_of(function, call.functionParams);
  const std::int64_t stream =
      arguments.stream && !is_capturing
          ? stream_number(*arguments.stream, function.has_per_thread_default, call.context, cupti)
          : 0;
  const auto event = reinterpret_cast<std::intptr_t>(arguments.event);
  const std::int64_t correlation = RecordBuffer::correlation(call.correlationId);
  buffer.write(recording::Lane::calls, [&](recording::Writer& writer) {
    if (function.waiter) {
      writer.add(Kind::wait, {time.start_ns, correlation, event, time.length_ns,
                              static_cast<std::int64_t>(*function.waiter), stream});
    } else {
      writer.add(Kind::event_record, {time.start_ns, correlation, event, stream});
    }
  });
}

}  // namespace gpuscope::injection
