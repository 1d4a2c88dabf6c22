// As PyTorch's profiler does when it prepares, even to record the host alone.
#include <cupti.h>

// 1 if it reached CUPTI, whose records are then lost to all others.
extern "C" [[gnu::visibility("default")]] int fake_prepare_kineto() {
  CUpti_SubscriberHandle subscriber = nullptr;
  const bool has_succeeded = cuptiSubscribe(&subscriber, nullptr, nullptr) == CUPTI_SUCCESS &&
                             cuptiActivityRegisterCallbacks(nullptr, nullptr) == CUPTI_SUCCESS;
  return has_succeeded && subscriber != nullptr ? 1 : 0;
}
