#include "profiler/injection/attachment.hpp"

#include <unistd.h>

#include <future>
#include <utility>

#include "base/os/quiet_thread.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {

Attachment::Attachment(RecordBuffer& buffer)
    : buffer_(&buffer),
      driver_(load_driver()),
      cupti_(gpu::load_cupti(", or use --nsys", buffer.settings().cupti_folders)),
      activities_(cupti_, buffer) {
  for (CUpti_CallbackId id = 0; id < gpu::kMostCallbacks; ++id) {
    const char* const name = cupti_.name_of_call(id);
    functions_.push_back(name != nullptr
                             ? Watched{role_of(name), wait_function(name), launch_reader(name),
                                       allocation_reader(name),
                                       std::string_view(name).starts_with("cuGraphLaunch")}
                             : Watched{});
  }
  if (cupti_.is_fragile()) {
    buffer_->note(Kind::caveat, {}, gpu::kFragileCupti);
  }
}

void Attachment::attach(const Callbacks& callbacks) {
  RecordBuffer::count_attachment();
  CUpti_SubscriberHandle subscriber = nullptr;
  cupti_.check(cupti_.cuptiSubscribe(&subscriber, callbacks.on_call, nullptr), "be attached");
  subscriber_ = subscriber;
  cupti_.check(
      cupti_.cuptiActivityRegisterCallbacks(callbacks.on_buffer_wanted, callbacks.on_buffer_filled),
      "be given buffers");
  activities_.read_clock();
  if (cupti_.is_fragile()) {
    // Its own thread then hands over the buffers that are full.
    const auto set_period =
        cupti_.functions.find<decltype(cuptiActivityFlushPeriod)>("cuptiActivityFlushPeriod");
    cupti_.check(set_period(kTick.count()), "be told when to hand over its records");
  }
}

bool Attachment::displace_finished_profiler() const {
  CUpti_SubscriberHandle subscriber = nullptr;
  const auto ignore = [](void* /*own*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                         const void* /*call*/) {};
  const CUptiResult status = cupti_.cuptiSubscribe(&subscriber, ignore, nullptr);
  if (status == CUPTI_SUCCESS) {
    cupti_.check(cupti_.cuptiUnsubscribe(subscriber), "be left");
  } else if (status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && cupti_.can_detach() &&
             !Activities::is_entangled() && driver_.cuCtxSynchronize() == CUDA_SUCCESS) {
    cupti_.check(cupti_.cuptiFinalize(), "start afresh");
  }
  return status != CUPTI_SUCCESS;
}

void Attachment::note_contexts() const {
  int count = 0;
  if (driver_.cuDeviceGetCount(&count) != CUDA_SUCCESS) {
    return;
  }
  for (CUdevice device = 0; device < count; ++device) {
    unsigned flags = 0;
    int is_active = 0;
    CUuuid uuid{};
    if (driver_.cuDevicePrimaryCtxGetState(device, &flags, &is_active) == CUDA_SUCCESS &&
        is_active != 0 && driver_.cuDeviceGetUuid_v2(&uuid, device) == CUDA_SUCCESS) {
      buffer_->note(Kind::context, {::getpid()}, gpu::uuid_text(uuid));
    }
  }
}

void Attachment::watch_calls(bool everything) {
  for (CUpti_CallbackId id = 0; id < functions_.size(); ++id) {
    if (const std::optional<Role> role = functions_[id].role) {
      cupti_.watch_call(everything || *role >= Role::begins_capture ||
                            functions_[id].read_allocation != nullptr ||
                            functions_[id].launches_graph,
                        subscriber_, id);
    }
  }
}

void Attachment::trace_work(bool on) const {
  // Then the tracing goes on, and its records are left out as those of a pause.
  if (!on && cupti_.is_fragile()) {
    return;
  }
  for (const CUpti_ActivityKind kind : kActivityKinds) {
    cupti_.check((on ? cupti_.cuptiActivityEnable : cupti_.cuptiActivityDisable)(kind),
                 "trace the GPU's work");
  }
}

void Attachment::flush(std::uint32_t flags) {
  activities_.read_clock();
  cupti_.check(cupti_.cuptiActivityFlushAll(flags), "hand over its records");
}

// Another thread waits, as a kernel may need this one to go on.
bool Attachment::drain(CUcontext context) const {
  std::packaged_task<bool()> wait([driver = driver_, context] {
    is_own_thread() = true;
    CUresult status = driver.cuCtxSetCurrent(context);
    status = status == CUDA_SUCCESS ? driver.cuCtxSynchronize() : status;
    return status == CUDA_SUCCESS || status == CUDA_ERROR_CONTEXT_IS_DESTROYED;
  });
  std::future<bool> drained = wait.get_future();
  std::jthread waiter = os::start_quiet_thread([wait = std::move(wait)]() mutable { wait(); });
  if (drained.wait_for(std::chrono::milliseconds(200)) != std::future_status::ready) {
    waiter.detach();
    return false;
  }
  return drained.get();
}

void Attachment::detach() {
  subscriber_ = nullptr;
  cupti_.check(cupti_.cuptiFinalize(), "be detached");
}

void Attachment::unsubscribe() {
  cupti_.check(cupti_.cuptiUnsubscribe(std::exchange(subscriber_, nullptr)), "be left");
}

void Attachment::abandon(bool ends_tracing) {
  if (ends_tracing && !cupti_.is_fragile()) {
    for (const CUpti_ActivityKind kind : kActivityKinds) {
      cupti_.cuptiActivityDisable(kind);
    }
  }
  if (subscriber_ != nullptr) {
    cupti_.cuptiUnsubscribe(std::exchange(subscriber_, nullptr));
  }
}

}  // namespace gpuscope::injection
