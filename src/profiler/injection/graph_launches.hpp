#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>

namespace gpuscope::injection {

// Follows the program's launches of CUDA graphs. A traced graph that is still queued or running as
// the tracing ends fails with "unspecified launch failure", which ends the program.
class GraphLaunches {
 public:
  void enter(CUcontext context) {
    if (CUcontext first = nullptr; !context_.compare_exchange_strong(first, context)) {
      has_several_contexts_ = has_several_contexts_ || first != context;
    }
    ++count_;
    ++under_way_;
  }
  // CUPTI may have been attached in the middle of the call.
  void leave() { under_way_ -= under_way_ > 0 ? 1 : 0; }
  // As it may have been detached there.
  void forget_calls() { under_way_ = 0; }

  bool has_any() const { return count_ > 0; }

  // Whether none is in flight once `drain` has waited for their context.
  bool have_ended(const auto& drain) const {
    const std::int64_t before = count_;
    return before == 0 || (!has_several_contexts_ && under_way_ == 0 && drain(context_.load()) &&
                           count_ == before);
  }

 private:
  std::atomic<CUcontext> context_ = nullptr;
  std::atomic<bool> has_several_contexts_ = false;
  std::atomic<std::int64_t> count_ = 0;
  std::atomic<int> under_way_ = 0;
};

}  // namespace gpuscope::injection
