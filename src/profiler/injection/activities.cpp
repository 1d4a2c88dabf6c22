#include "profiler/injection/activities.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/overloaded.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {
namespace {

using recording::Lane;
using recording::Writer;

constexpr std::size_t kLargestBufferBytes = std::size_t{256} << 10U;
constexpr std::size_t kMostLentBytes = std::size_t{16} << 20U;

std::string demangled(const char* name) {
  const std::unique_ptr<char, decltype(&std::free)> plain(
      std::string_view(name).starts_with("_Z")
          ? abi::__cxa_demangle(name, nullptr, nullptr, nullptr)
          : nullptr,
      &std::free);
  return plain ? plain.get() : name;
}

// The diagnosis tells the driver's work from the profiler's by these words.
const char* name_of_overhead(CUpti_ActivityOverheadKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER:
      return "Driver Compiler";
    case CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING:
      return "Module Loading";
    case CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING:
      return "Function Loading";
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_BUFFER_FLUSH:
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_INSTRUMENTATION:
    case CUPTI_ACTIVITY_OVERHEAD_CUPTI_RESOURCE:
    case CUPTI_ACTIVITY_OVERHEAD_ACTIVITY_BUFFER_REQUEST:
      return "CUPTI";
    default:
      return nullptr;
  }
}

bool has_times(const auto& record) { return record.start != 0 && record.end >= record.start; }

}  // namespace

std::atomic<bool>& Activities::is_entangled() {
  static std::atomic<bool> is_so = false;
  return is_so;
}

// CUPTI may yet write to a buffer that it has not given back.
Activities::~Activities() {
  for (auto& [start, buffer] : lent_) {
    std::ignore = buffer.release();
  }
}

std::span<std::uint8_t> Activities::lend() {
  const std::scoped_lock lock(lending_);
  const std::size_t bytes = std::clamp(std::max(buffer_bytes_, asked_bytes_ / 4) / 8 * 8,
                                       kSmallestBytes, kLargestBufferBytes);
  if (lent_bytes_ + bytes > kMostLentBytes) {
    return {};
  }
  Buffer buffer = std::make_unique_for_overwrite<std::uint8_t[]>(bytes);
  const std::span lent(buffer.get(), bytes);
  lent_[lent.data()] = std::move(buffer);
  lent_bytes_ += bytes;
  asked_bytes_ += bytes;
  return lent;
}

std::int64_t Activities::take_back(std::span<std::uint8_t> buffer, std::size_t filled_bytes) {
  std::unique_lock lock(lending_);
  // One that another profiler lent is not ours to free.
  const auto owned = lent_.extract(buffer.data());
  lent_bytes_ -= owned ? buffer.size() : 0;
  lock.unlock();
  std::int64_t work = 0;
  buffer_->write(Lane::gpu, [&](Writer& writer) {
    for (CUpti_Activity* record = nullptr;
         filled_bytes > 0 && cupti_->cuptiActivityGetNextRecord(buffer.data(), filled_bytes,
                                                                &record) == CUPTI_SUCCESS;) {
      work += decode(*record, writer) ? 1 : 0;
    }
  });
  return work;
}

std::size_t Activities::take_dropped() const {
  std::size_t dropped = 0;
  return cupti_->cuptiActivityGetNumDroppedRecords(nullptr, 0, &dropped) == CUPTI_SUCCESS ? dropped
                                                                                          : 0;
}

void Activities::pause() {
  constexpr std::size_t kKept = 4;
  buffer_->write(Lane::gpu, [&](const Writer& /*writer*/) {
    pauses_.push_front({buffer_->now_ns(), INT64_MAX});
    pauses_.resize(std::min(pauses_.size(), kKept));
  });
}

void Activities::resume() {
  buffer_->write(Lane::gpu, [&](const Writer& /*writer*/) {
    for (Pause& pause : pauses_) {
      pause.until_ns = std::min(pause.until_ns, buffer_->now_ns());
    }
  });
}

void Activities::fit_buffers_to_pace() {
  const std::scoped_lock lock(lending_);
  buffer_bytes_ = std::exchange(asked_bytes_, 0) / 2;
}

void Activities::read_clock() {
  const CuptiClock::Reading reading = CuptiClock::read(*cupti_, *buffer_);
  buffer_->write(Lane::gpu, [&](const Writer& /*writer*/) { clock_.add(reading); });
}

bool Activities::is_paused_at(Ns time_ns) const {
  return std::ranges::any_of(pauses_, [&](const Pause& pause) {
    return pause.from_ns <= time_ns && time_ns < pause.until_ns;
  });
}

void Activities::add_work(Kind kind, const auto& work, std::initializer_list<std::int64_t> details,
                          Writer& writer) {
  // Work that had not run when the program ended has no times.
  if (const auto [start_ns, length_ns] = clock_.convert(work.start, work.end);
      has_times(work) && !is_paused_at(start_ns)) {
    std::array<std::int64_t, 9> numbers{start_ns, RecordBuffer::correlation(work.correlationId),
                                        length_ns, work.streamId};
    const std::size_t device_at = 4 + details.size();
    std::ranges::copy(details, numbers.begin() + 4);
    numbers.at(device_at) = work.deviceId;
    if (work.graphNodeId != 0 && RecordBuffer::was_attached_again() &&
        !cupti_->correlates_graphs_again()) {
      numbers.at(device_at + 1) =
          static_cast<std::int64_t>(std::uint64_t{work.graphId} << recording::kNodeBits |
                                    static_cast<std::uint32_t>(work.graphNodeId));
    }
    writer.add(kind, numbers);
    devices_.insert(static_cast<int>(work.deviceId));
    is_entangled() = is_entangled() || devices_.size() > 1;
  }
}

void Activities::add_kernel(const CUpti_ActivityKernel9& kernel, Writer& writer) {
  const char* const symbol = kernel.name == nullptr ? "" : kernel.name;
  const std::int64_t name = writer.id_of(recording::hash_of(symbol, 1), [&](std::int64_t id) {
    const std::string text = demangled(symbol);
    writer.add(Kind::name, {id}, text);
    is_entangled() = is_entangled() || text.find("nccl") != std::string::npos ||
                     text.find("nvshmem") != std::string::npos;
  });
  std::array<std::int64_t, 5> config{0, std::int64_t{kernel.gridX} * kernel.gridY * kernel.gridZ,
                                     std::int64_t{kernel.blockX} * kernel.blockY * kernel.blockZ,
                                     kernel.registersPerThread,
                                     kernel.staticSharedMemory + kernel.dynamicSharedMemory};
  const std::int64_t config_id = writer.id_of(
      recording::hash_of({reinterpret_cast<const char*>(config.data()), sizeof config}, 2),
      [&](std::int64_t id) {
        config[0] = id;
        writer.add(Kind::launch_config, config);
      });
  add_work(Kind::kernel, kernel, {name, config_id}, writer);
}

bool Activities::decode(const CUpti_Activity& record, Writer& writer) {
  if (record.kind == CUPTI_ACTIVITY_KIND_OVERHEAD) {
    const auto& overhead = reinterpret_cast<const CUpti_ActivityOverhead3&>(record);
    const char* const name = name_of_overhead(overhead.overheadKind);
    const int thread = overhead.objectKind == CUPTI_ACTIVITY_OBJECT_THREAD
                           ? thread_with_handle(overhead.objectId.pt.threadId)
                           : 0;
    if (const auto [start_ns, length_ns] = clock_.convert(overhead.start, overhead.end);
        name != nullptr && thread != 0 && has_times(overhead) && !is_paused_at(start_ns)) {
      writer.add(Kind::overhead, {start_ns, thread, length_ns, writer.name(name)});
    }
  }
  return gpu::visit_work(
      record,
      Overloaded{[&](const CUpti_ActivityKernel9& kernel) { add_kernel(kernel, writer); },
                 [&](const CUpti_ActivityMemset4& fill) {
                   add_work(Kind::fill, fill, {static_cast<std::int64_t>(fill.bytes)}, writer);
                 },
                 [&](const auto& copy) {
                   const bool pageable = copy.srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE ||
                                         copy.dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
                   add_work(
                       Kind::copy, copy,
                       {static_cast<std::int64_t>(copy.bytes), copy.copyKind, pageable ? 1 : 0},
                       writer);
                 }});
}

void Activities::describe_devices(const Driver& driver) {
  std::set<int> devices;
  buffer_->write(Lane::gpu, [&](const Writer& /*writer*/) { devices = devices_; });
  for (const int device : devices) {
    if (!described_.insert(device).second) {
      continue;
    }
    // What the driver does not say stays zero, which a reader takes for unknown.
    const auto attribute = [&](CUdevice_attribute which) -> std::int64_t {
      int value = 0;
      return driver.cuDeviceGetAttribute(&value, which, device) == CUDA_SUCCESS ? value : 0;
    };
    std::array<char, 256> name{};
    CUuuid uuid{};
    std::size_t bytes = 0;
    const bool has_name = driver.cuDeviceGetName(name.data(), 255, device) == CUDA_SUCCESS;
    const bool has_uuid = driver.cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS;
    const bool has_bytes = driver.cuDeviceTotalMem_v2(&bytes, device) == CUDA_SUCCESS;
    buffer_->note(Kind::device,
                  {device, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                   10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                       attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
                   attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
                   has_bytes ? static_cast<std::int64_t>(bytes) : 0},
                  std::string(has_name ? name.data() : "") + '\0' +
                      (has_uuid ? gpu::uuid_text(uuid) : "") + '\0');
  }
}

}  // namespace gpuscope::injection
