// A driver and its CUPTI, with one stream on a card whose kernels take the time that they are told
// to. FAKE_CUPTI_VERSION sets the version; with FAKE_CUPTI_TAKEN it has a subscriber already.
// The other FAKE_ variables that it reads are explained where they are.
#include "fakes/traced_cuda.hpp"

#include <cupti.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>

namespace {

using Clock = std::chrono::system_clock;

constexpr std::array kFunctions{"cuCtxGetDevice",          "cuLaunchKernel",
                                "cuMemcpyHtoDAsync_v2",    "cuStreamSynchronize",
                                "cuGraphLaunch",           "cuEventQuery",
                                "cuStreamQuery_ptsz",      "cuMemAllocManaged",
                                "cuEventRecord",           "cuEventRecordWithFlags_ptsz",
                                "cuStreamWaitEvent",       "cuEventSynchronize",
                                "cuStreamBeginCapture_v2", "cuStreamEndCapture",
                                "cuMemAlloc_v2",           "cuMemFree_v2",
                                "cuProfilerStart",         "cuUnused",
                                "cuProfilerStop"};
constexpr CUpti_CallbackId kOther = 0;
constexpr CUpti_CallbackId kLaunch = 1;
constexpr CUpti_CallbackId kUpload = 2;
constexpr CUpti_CallbackId kWait = 3;
constexpr CUpti_CallbackId kGraphLaunch = 4;
constexpr CUpti_CallbackId kEventQuery = 5;
constexpr CUpti_CallbackId kStreamQuery = 6;
constexpr CUpti_CallbackId kAllocateManaged = 7;
constexpr CUpti_CallbackId kRecord = 8;
constexpr CUpti_CallbackId kRecordPerThread = 9;
constexpr CUpti_CallbackId kStreamWait = 10;
constexpr CUpti_CallbackId kEventWait = 11;
constexpr CUpti_CallbackId kBeginCapture = 12;
constexpr CUpti_CallbackId kEndCapture = 13;
constexpr CUpti_CallbackId kAllocate = 14;
constexpr CUpti_CallbackId kFree = 15;
constexpr CUpti_CallbackId kProfilerStart = 16;
constexpr CUpti_CallbackId kProfilerStop = 18;  // 17 is the real id of cuCtxSynchronize.

// As CUPTI numbers them. A stream's handle is its number.
constexpr std::uint32_t kDefaultStream = 7;
constexpr std::uint32_t kPerThreadStream = 14;

union Work {
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpy6 copy;
};

struct State {
  std::recursive_mutex mutex;
  CUpti_CallbackFunc callback = nullptr;
  std::array<bool, kFunctions.size()> watched{};
  CUpti_BuffersCallbackRequestFunc lend = nullptr;
  CUpti_BuffersCallbackCompleteFunc take_back = nullptr;
  std::deque<std::pair<std::uint64_t, Work>> records;  // With their ends.
  std::set<std::string> names;
  std::uint32_t correlation = 0;
  std::uint64_t busy_until_ns = 0;
  int detachments = 0;
  bool has_started = false;
  bool has_failed = false;
  bool is_capturing = false;
  bool traces = false;
  int held = 0;  // Contexts and allocations.
  int flushes = 0;
  std::uint64_t side_busy_until_ns = 0;
  std::uint32_t stream = kDefaultStream;        // Of the work that is queued.
  std::map<const void*, std::uint64_t> events;  // When each is ready.
  std::uint32_t last_graph_correlation = 0;
  std::uint64_t traced_graph_until_ns = 0;
  // Of the second context, which runs only graphs.
  std::uint64_t second_busy_until_ns = 0;
  bool is_second_traced = false;
  bool is_second_destroyed = false;
  bool fails_to_flush = false;
  int tracing_ended_by = 0;  // A thread's id.
  std::int64_t clock_step_ns = 0;
  CUdeviceptr managed = 0;
  std::map<CUdeviceptr, std::size_t> blocks;
  int cupti_disables = 0;
  int cupti_flushes = 0;
  std::uint64_t flush_period_ns = 0;
  std::uint64_t flushed_ns = 0;
  std::uint64_t turn_of_others_ns = 0;
};

State& state() {
  // NOLINTNEXTLINE(cppcoreguidelines-owning-memory): threads use it until the process is gone.
  static State& one = *new State;
  return one;
}

CUcontext second_context() { return reinterpret_cast<CUcontext>(&state().second_busy_until_ns); }

CUcontext& current_context() {
  // NOLINTNEXTLINE(*-avoid-non-const-global-variables): the driver has one for each thread.
  thread_local auto* context = reinterpret_cast<CUcontext>(&state());
  return context;
}

std::uint64_t now_ns() {
  return static_cast<std::uint64_t>(Clock::now().time_since_epoch() / std::chrono::nanoseconds(1));
}

// PyTorch's profiler leaves CUPTI counting the processor's cycles. With FAKE_CUPTI_RATE it counts
// from the machine's start, as under WSL, and so many ticks in each nanosecond of the wall clock.
std::uint64_t ticks_of(std::uint64_t ns) {
  if (const char* const rate = std::getenv("FAKE_CUPTI_RATE")) {
    static const std::uint64_t kBootNs = ns - 3'600'000'000'000;
    return static_cast<std::uint64_t>(std::stod(rate) * static_cast<double>(ns - kBootNs) +
                                      static_cast<double>(state().clock_step_ns));
  }
  return std::getenv("FAKE_CUPTI_CYCLES") == nullptr ? ns : 3 * ns;
}

void wait_for_card() {
  std::unique_lock lock(state().mutex);
  const Clock::time_point until(
      std::chrono::nanoseconds(current_context() == second_context()
                                   ? state().second_busy_until_ns
                                   : std::max(state().busy_until_ns, state().side_busy_until_ns)));
  lock.unlock();
  std::this_thread::sleep_until(until);
}

void call(CUpti_CallbackId function, const void* parameters, const auto& body) {
  std::unique_lock lock(state().mutex);
  const CUpti_CallbackFunc callback = state().watched.at(function) ? state().callback : nullptr;
  CUresult result = CUDA_SUCCESS;
  CUpti_CallbackData data{.callbackSite = CUPTI_API_ENTER,
                          .functionName = kFunctions.at(function),
                          .functionParams = parameters,
                          .functionReturnValue = &result,
                          .context = current_context(),
                          .correlationId = ++state().correlation};
  lock.unlock();
  if (callback != nullptr) {
    callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, function, &data);
  }
  if constexpr (std::is_void_v<decltype(body(0))>) {
    body(data.correlationId);
  } else {
    result = body(data.correlationId);
  }
  data.callbackSite = CUPTI_API_EXIT;
  if (callback != nullptr) {
    callback(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, function, &data);
  }
}

void queue(auto& record, const Work& work, std::uint32_t correlation, std::uint64_t length_ns) {
  const std::scoped_lock lock(state().mutex);
  record.correlationId = correlation;
  record.streamId = state().stream;
  const std::uint64_t start_ns =
      std::max(now_ns() + 3000, state().busy_until_ns + 1000) + state().turn_of_others_ns;
  state().busy_until_ns = start_ns + length_ns;
  record.start = ticks_of(start_ns);
  record.end = ticks_of(state().busy_until_ns);
  if (state().traces && std::getenv("FAKE_CUPTI_SILENT") == nullptr) {
    state().records.emplace_back(state().busy_until_ns, work);
  }
}

CUptiResult change(const auto& action) {
  const std::scoped_lock lock(state().mutex);
  action(state());
  return CUPTI_SUCCESS;
}

std::uint64_t& end_of_work_in(const void* stream) {
  return reinterpret_cast<std::uintptr_t>(stream) == kFakeSideStream ? state().side_busy_until_ns
                                                                     : state().busy_until_ns;
}

Work kernel_named(const char* name) {
  Work work{.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                       .registersPerThread = 32,
                       .gridX = 4096,
                       .gridY = 1,
                       .gridZ = 1,
                       .blockX = 256,
                       .blockY = 1,
                       .blockZ = 1}};
  change([&](State& all) { work.kernel.name = all.names.emplace(name).first->c_str(); });
  return work;
}

// From the second attachment on, FAKE_CUPTI_GRAPHS gives a graph's kernels a wrong correlation:
// that of the graph launch before theirs if it is "lagging", and otherwise the number that it
// holds.
std::uint32_t correlation_in_graph(std::uint32_t right) {
  const std::scoped_lock lock(state().mutex);
  const std::uint32_t last = std::exchange(state().last_graph_correlation, right);
  const char* const fault = std::getenv("FAKE_CUPTI_GRAPHS");
  if (fault == nullptr || state().detachments == 0) {
    return right;
  }
  return std::string_view(fault) == "lagging" ? last
                                              : static_cast<std::uint32_t>(std::stoul(fault));
}

// The driver maps its own memory from the same device as managed memory.
CUdeviceptr map_from_uvm_device() {
  const int file = ::memfd_create("dev/nvidia-uvm", MFD_CLOEXEC);
  const void* const memory = ::mmap(nullptr, 4096, PROT_READ, MAP_SHARED, file, 0);
  ::close(file);
  return reinterpret_cast<CUdeviceptr>(memory);
}

// On a card, the graph fails with "unspecified launch failure".
void end_tracing(State& all) {
  if (!std::exchange(all.traces, false)) {
    return;
  }
  all.tracing_ended_by = static_cast<int>(::syscall(SYS_gettid));
  if (all.traced_graph_until_ns > now_ns() ||
      (all.is_second_traced && all.second_busy_until_ns > now_ns())) {
    std::abort();
  }
}

void deliver_records(State& all, bool is_forced) {
  const auto is_due = [&] {
    return !all.records.empty() && (is_forced || all.records.front().first <= now_ns());
  };
  while (all.lend != nullptr && is_due()) {
    std::uint8_t* buffer = nullptr;
    std::size_t bytes = 0;
    std::size_t filled = 0;
    all.lend(&buffer, &bytes, &filled);
    for (; filled + sizeof(Work) <= bytes && is_due(); filled += sizeof(Work)) {
      std::memcpy(buffer + filled, &all.records.front().second, sizeof(Work));
      all.records.pop_front();
    }
    all.take_back(nullptr, 0, buffer, bytes, filled);
  }
}

}  // namespace

void fake_start() {
  change([](State& all) { all.has_started = true; });
  map_from_uvm_device();
  ::pthread_atfork(nullptr, nullptr, [] { std::construct_at(&state().mutex); });
  const char* const file = std::getenv("CUDA_INJECTION64_PATH");
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the real driver does just this.
  if (void* const library = file == nullptr ? nullptr : ::dlopen(file, RTLD_NOW)) {
    reinterpret_cast<int (*)()>(::dlsym(library, "InitializeInjection"))();
  }
}

void fake_launch(const char* kernel, int microseconds) {
  Work work = kernel_named(kernel);
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the handle is opaque, and never written.
  auto* const function = reinterpret_cast<CUfunction>(const_cast<char*>(work.kernel.name));
  const cuLaunchKernel_params parameters{function, 4096, 1, 1, 256, 1, 1};
  call(kLaunch, &parameters, [&](std::uint32_t correlation) {
    if (!state().is_capturing) {
      queue(work.kernel, work, correlation, 1000 * static_cast<std::uint64_t>(microseconds));
    }
    if (static const bool kBlocks = std::getenv("CUDA_LAUNCH_BLOCKING") != nullptr; kBlocks) {
      wait_for_card();
    }
  });
}

void fake_launch_graph(int nodes, int microseconds) {
  call(kGraphLaunch, nullptr, [&](std::uint32_t right) {
    const std::uint32_t correlation = correlation_in_graph(right);
    for (int node = 0; node < nodes; ++node) {
      Work work = kernel_named(("node_" + std::to_string(node)).c_str());
      work.kernel.graphId = static_cast<std::uint32_t>(nodes);
      work.kernel.graphNodeId =
          std::uint64_t{work.kernel.graphId} << 32U | static_cast<unsigned>(node);
      queue(work.kernel, work, correlation, 1000 * static_cast<std::uint64_t>(microseconds));
    }
    change([](State& all) { all.traced_graph_until_ns = all.traces ? all.busy_until_ns : 0; });
  });
}

void fake_launch_graph_in_second_context(int microseconds) {
  auto* const first = std::exchange(current_context(), second_context());
  call(kGraphLaunch, nullptr, [&](std::uint32_t /*correlation*/) {
    change([&](State& all) {
      all.second_busy_until_ns = now_ns() + 1000 * static_cast<std::uint64_t>(microseconds);
      all.is_second_traced = all.traces;
    });
  });
  current_context() = first;
}

void fake_destroy_second_context() {
  change([](State& all) {
    all.second_busy_until_ns = 0;
    all.is_second_destroyed = true;
  });
}

int fake_tracing_ended_by() { return state().tracing_ended_by; }

void fake_fail_to_flush() {
  change([](State& all) { all.fails_to_flush = true; });
}

void* fake_record() {
  const std::scoped_lock lock(state().mutex);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an event is the time at which it will be ready.
  return reinterpret_cast<void*>(state().busy_until_ns);
}

int fake_query(void* event) {
  const auto ready_ns = reinterpret_cast<std::uint64_t>(event == nullptr ? fake_record() : event);
  const cuEventQuery_params parameters{static_cast<CUevent>(event)};
  bool is_ready = false;
  call(event == nullptr ? kStreamQuery : kEventQuery, &parameters,
       [&](std::uint32_t /*correlation*/) {
         is_ready = now_ns() >= ready_ns;
         return is_ready ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
       });
  return is_ready ? 1 : 0;
}

void fake_allocate_managed() {
  call(kAllocateManaged, nullptr, [](std::uint32_t /*correlation*/) {
    change([](State& all) { all.managed = map_from_uvm_device(); });
  });
}

std::uint64_t fake_allocate(std::size_t bytes) {
  CUdeviceptr address = 0;
  const cuMemAlloc_v2_params parameters{&address, bytes};
  call(kAllocate, &parameters, [&](std::uint32_t /*correlation*/) {
    const std::scoped_lock lock(state().mutex);
    const auto& blocks = state().blocks;
    const CUdeviceptr end =
        blocks.empty() ? 0 : blocks.rbegin()->first + blocks.rbegin()->second - 1;
    if (end + bytes > (std::size_t{79} << 30U)) {
      return CUDA_ERROR_OUT_OF_MEMORY;
    }
    state().blocks[address = end + 1] = bytes;
    return CUDA_SUCCESS;
  });
  return address;
}

void fake_free(std::uint64_t address) {
  const cuMemFree_v2_params parameters{address};
  call(kFree, &parameters, [&](std::uint32_t /*correlation*/) {
    change([&](State& all) { all.blocks.erase(address); });
  });
}

void fake_step_clock(int milliseconds) {
  change([&](State& all) { all.clock_step_ns += milliseconds * std::int64_t{1'000'000}; });
}

int fake_cupti_disables() { return state().cupti_disables; }

int fake_cupti_flushes() { return state().cupti_flushes; }

void fake_launch_aside(int microseconds) {
  const std::scoped_lock lock(state().mutex);
  std::swap(state().busy_until_ns, state().side_busy_until_ns);
  fake_launch("aside", microseconds);
  std::swap(state().busy_until_ns, state().side_busy_until_ns);
}

void fake_launch_on_side_stream(const char* kernel, int microseconds) {
  const std::scoped_lock lock(state().mutex);
  std::swap(state().busy_until_ns, state().side_busy_until_ns);
  state().stream = kFakeSideStream;
  fake_launch(kernel, microseconds);
  state().stream = kDefaultStream;
  std::swap(state().busy_until_ns, state().side_busy_until_ns);
}

void fake_record_event(void* event, void* stream, int is_per_thread) {
  const cuEventRecordWithFlags_params parameters{static_cast<CUevent>(event),
                                                 static_cast<CUstream>(stream), 0};
  call(is_per_thread != 0 ? kRecordPerThread : kRecord, &parameters,
       [&](std::uint32_t /*correlation*/) {
         change([&](State& all) { all.events[event] = end_of_work_in(stream); });
       });
}

void fake_stream_wait(void* stream, void* event) {
  const cuStreamWaitEvent_params parameters{static_cast<CUstream>(stream),
                                            static_cast<CUevent>(event), 0};
  call(kStreamWait, &parameters, [&](std::uint32_t /*correlation*/) {
    change([&](State& all) {
      end_of_work_in(stream) = std::max(end_of_work_in(stream), all.events[event]);
    });
    return event == nullptr ? CUDA_ERROR_INVALID_HANDLE : CUDA_SUCCESS;
  });
}

void fake_wait_for_event(void* event) {
  const cuEventSynchronize_params parameters{static_cast<CUevent>(event)};
  call(kEventWait, &parameters, [](std::uint32_t /*correlation*/) { wait_for_card(); });
}

void fake_capture(int begins) {
  call(begins != 0 ? kBeginCapture : kEndCapture, nullptr, [&](std::uint32_t /*correlation*/) {
    change([&](State& all) { all.is_capturing = begins != 0; });
  });
}

void fake_share_card(int microseconds) {
  change(
      [&](State& all) { all.turn_of_others_ns = 1000 * static_cast<std::uint64_t>(microseconds); });
}

void fake_fail() {
  change([](State& all) { all.has_failed = true; });
}

int fake_held() { return state().held + (state().traces ? 1 : 0); }

int fake_flushes() { return state().flushes; }

void fake_upload(const void* bytes, std::size_t count) {
  const cuMemcpyHtoDAsync_v2_params parameters{0, bytes, count, nullptr};
  call(kUpload, &parameters, [&](std::uint32_t correlation) {
    Work work{.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                       .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
                       .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
                       .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                       .bytes = count}};
    queue(work.copy, work, correlation, count);
    wait_for_card();
  });
}

void fake_wait() {
  // In place of CUPTI's own thread.
  change([](State& all) {
    if (all.flush_period_ns > 0 && now_ns() > all.flushed_ns + all.flush_period_ns) {
      all.flushed_ns = now_ns();
      deliver_records(all, false);
    }
  });
  const cuStreamSynchronize_params parameters{};
  call(kWait, &parameters, [](std::uint32_t /*correlation*/) { wait_for_card(); });
}

void* fake_backward(void* unused) {
  for (const char* const kernel : {"first", "second", "third"}) {
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    fake_launch(kernel, 100);
  }
  return unused;
}

void fake_mark(int starts) {
  call(starts != 0 ? kProfilerStart : kProfilerStop, nullptr, [](std::uint32_t /*correlation*/) {});
}

void fake_start_event_thread() {
  std::thread([] {
    ::pthread_setname_np(::pthread_self(), "cuda-EvtHandlr");
    sigset_t all{};
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    while (::poll(nullptr, 0, 100) == 0) {
    }
    std::abort();
  }).detach();
}

void fake_other_profiler() {
  change([](State& all) { all.lend = nullptr; });
}

int fake_detachments() {
  const std::scoped_lock lock(state().mutex);
  return state().detachments;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): NVIDIA's names are not our
// style.
CUresult cuCtxSetCurrent(CUcontext context) {
  if (context == second_context() && state().is_second_destroyed) {
    return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  }
  current_context() = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  call(kOther, nullptr, [](std::uint32_t /*correlation*/) { wait_for_card(); });
  return state().has_failed ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  fake_wait();
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult /*status*/, const char** name) {
  *name = "FAKE_ERROR";
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  const char* const text = std::getenv("FAKE_CUDA_VERSION");
  *version = text == nullptr ? 13'000 : std::stoi(text);
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute /*which*/, CUdeviceptr memory) {
  const std::scoped_lock lock(state().mutex);
  if (memory != state().managed && !state().blocks.contains(memory)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *static_cast<unsigned*>(value) = memory == state().managed ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return state().has_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice /*device*/, unsigned* /*flags*/, int* is_active) {
  *is_active = 1;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&state());
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  ++state().held;
  return cuCtxGetCurrent(context);
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice /*device*/) {
  --state().held;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = 0;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr* memory, std::size_t /*bytes*/) {
  *memory = 1;
  ++state().held;
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr /*memory*/) {
  --state().held;
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(std::size_t* free_bytes, std::size_t* total_bytes) {
  const char* const text = std::getenv("FAKE_FREE_BYTES");
  *free_bytes = text == nullptr ? 0 : std::stoull(text);
  return cuDeviceTotalMem_v2(total_bytes, 0);
}

CUresult cuMemsetD8_v2(CUdeviceptr /*memory*/, unsigned char /*value*/, std::size_t /*bytes*/) {
  ++state().flushes;
  fake_launch("memset", 700);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice /*device*/) {
  const char* const card = std::getenv("FAKE_CARD");  // With the size of an H100.
  std::strncpy(name, card == nullptr ? "Fake GPU" : card, static_cast<std::size_t>(length));
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice /*device*/) {
  std::ranges::fill(uuid->bytes, 0x1a);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice /*device*/) {
  *value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 50 << 20;
  return std::getenv("FAKE_CARD") == nullptr ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(std::size_t* bytes, CUdevice /*device*/) {
  *bytes = std::size_t{std::getenv("FAKE_CARD") == nullptr ? 8U : 80U} << 30U;
  return CUDA_SUCCESS;
}

// A copy of this library takes its version from a file beside it, and fails if that says 0.
CUptiResult cuptiGetVersion(std::uint32_t* version) {
  if (Dl_info own{}; ::dladdr(&kFunctions, &own) != 0 &&
                     std::ifstream(std::string(own.dli_fname) + ".version") >> *version) {
    return *version == 0 ? CUPTI_ERROR_UNKNOWN : CUPTI_SUCCESS;
  }
  const char* const text = std::getenv("FAKE_CUPTI_VERSION");
  *version = text == nullptr ? CUPTI_API_VERSION : static_cast<std::uint32_t>(std::stoul(text));
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(std::uint64_t* ticks) {
  return change([&](const State& /*all*/) { *ticks = ticks_of(now_ns()); });
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "FAKE_ERROR";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* subscriber, CUpti_CallbackFunc callback,
                           void* /*data*/) {
  if (std::getenv("FAKE_CUPTI_TAKEN") != nullptr && fake_detachments() == 0) {
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  *subscriber = reinterpret_cast<CUpti_SubscriberHandle>(&state());
  return change([&](State& all) { all.callback = callback; });
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle /*subscriber*/) {
  return change([](State& all) { all.callback = nullptr; });
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain /*domain*/, std::uint32_t id,
                                 const char** name) {
  if (id > kFunctions.size()) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  // As in a CUPTI that is newer than its driver, the last has a name and cannot be enabled.
  *name = id == kFunctions.size() ? "cuMemcpyOfALaterDriverAsync" : kFunctions.at(id);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(std::uint32_t enable, CUpti_SubscriberHandle /*subscriber*/,
                                CUpti_CallbackDomain /*domain*/, CUpti_CallbackId id) {
  if (id == kFunctions.size()) {
    return CUPTI_ERROR_INVALID_PARAMETER;
  }
  return change([&](State& all) {
    all.watched.at(id == CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize ? kOther : id) = enable != 0;
  });
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc take_back) {
  return change([&](State& all) {
    all.lend = lend;
    all.take_back = take_back;
  });
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind /*kind*/) {
  return change([](State& all) { all.traces = true; });
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind /*kind*/) {
  return change([](State& all) {
    end_tracing(all);
    ++all.cupti_disables;
  });
}

CUptiResult cuptiActivityFlushAll(std::uint32_t forced) {
  const std::scoped_lock lock(state().mutex);
  ++state().cupti_flushes;
  if (state().fails_to_flush) {
    return CUPTI_ERROR_UNKNOWN;
  }
  deliver_records(state(), forced != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushPeriod(std::uint32_t milliseconds) {
  return change([&](State& all) { all.flush_period_ns = milliseconds * std::uint64_t{1'000'000}; });
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t filled,
                                       CUpti_Activity** record) {
  std::uint8_t* const next =
      *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + sizeof(Work);
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return next < buffer + filled ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, std::uint32_t /*stream*/,
                                              std::size_t* dropped) {
  *dropped = std::getenv("FAKE_CUPTI_DROPS") == nullptr ? 0 : 1;
  return CUPTI_SUCCESS;
}

// It knows no special handle, and a default stream only by its context.
CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, std::uint8_t is_per_thread,
                               std::uint32_t* id) {
  if (stream == nullptr && context != nullptr) {
    *id = is_per_thread != 0 ? kPerThreadStream : kDefaultStream;
    return CUPTI_SUCCESS;
  }
  *id = kFakeSideStream;
  return reinterpret_cast<std::uintptr_t>(stream) == kFakeSideStream ? CUPTI_SUCCESS
                                                                     : CUPTI_ERROR_INVALID_STREAM;
}

CUptiResult cuptiFinalize() {
  return change([](State& all) {
    all.callback = nullptr;
    all.watched = {};
    end_tracing(all);
    all.correlation = 0;
    ++all.detachments;
  });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
