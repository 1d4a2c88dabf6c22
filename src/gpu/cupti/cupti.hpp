#pragma once

#include <cupti.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

// NVIDIA's libraries, as the process has them. Failures throw std::runtime_error.
namespace gpuscope::gpu {

class Functions {
 public:
  explicit Functions(void* library) : library_(library) {}

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* library_;
};

// Declares a member that holds the function of that name.
// NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator takes none.
#define GPUSCOPE_FUNCTION(name) decltype(::name)* name = functions.find<decltype(::name)>(#name)

// Far above the ids of the driver's functions, which are under 1,000 in CUDA 13.
inline constexpr CUpti_CallbackId kMostCallbacks = 2048;

struct Cupti {
  Functions functions{nullptr};
  std::uint32_t version = 0;
  GPUSCOPE_FUNCTION(cuptiGetResultString);
  GPUSCOPE_FUNCTION(cuptiSubscribe);
  GPUSCOPE_FUNCTION(cuptiUnsubscribe);
  GPUSCOPE_FUNCTION(cuptiGetCallbackName);
  GPUSCOPE_FUNCTION(cuptiEnableCallback);
  GPUSCOPE_FUNCTION(cuptiActivityRegisterCallbacks);
  GPUSCOPE_FUNCTION(cuptiActivityEnable);
  GPUSCOPE_FUNCTION(cuptiActivityDisable);
  GPUSCOPE_FUNCTION(cuptiActivityFlushAll);
  GPUSCOPE_FUNCTION(cuptiActivityGetNextRecord);
  GPUSCOPE_FUNCTION(cuptiActivityGetNumDroppedRecords);
  GPUSCOPE_FUNCTION(cuptiGetTimestamp);
  GPUSCOPE_FUNCTION(cuptiGetStreamIdEx);
  GPUSCOPE_FUNCTION(cuptiFinalize);

  // Before CUDA 12.6, CUPTI could crash a program with CUDA graphs when attached a second time.
  bool can_detach() const { return version >= 24; }

  // The first release of CUDA 13.0 can deadlock in cuptiActivityDisable and crash in
  // cuptiActivityFlushAll. So nothing is disabled in it, and it is flushed as seldom as can be.
  bool is_fragile() const { return version == 130'000; }

  // Before CUDA 13.1 Update 1, only the first attachment ties a graph's work to its launch.
  bool correlates_graphs_again() const { return version >= 130'101; }

  // Of one of the driver's functions. Null if the id stands for none.
  const char* name_of_call(CUpti_CallbackId id) const;

  // Turns the callbacks of one of the driver's functions on or off, if this driver has it.
  void watch_call(bool on, CUpti_SubscriberHandle subscriber, CUpti_CallbackId id) const;

  // `doing` completes "CUPTI could not …".
  void check(CUptiResult status, const char* doing) const;
};

// A warning for the user of a CUPTI that is_fragile().
inline constexpr const char* kFragileCupti =
    "CUPTI 13.0.48 can hang or crash a traced program, and is used with care that may slow it; "
    "run `pip install nvidia-cuda-cupti==13.0.85`, or update CUDA to 13.0 Update 1";

// For Functions. Null unless the program has loaded it.
void* loaded_driver();

// The program's own CUPTI where it has one: a second under the same name would displace it.
// Otherwise the first that suits the driver and can be decoded, and a fragile one only for want of
// another. `other_remedy` follows "update gpuscope" where its version is unknown.
Cupti load_cupti(const std::string& other_remedy = "", std::string_view more_folders = "");

// As NVML spells it: "GPU-…".
std::string uuid_text(const CUuuid& uuid);

// Calls `visit` with the record of a kernel, a copy or a memset, and says whether it was one.
// Later versions of each record only add fields after those that these types have.
bool visit_work(const CUpti_Activity& record, const auto& visit) {
  const auto visit_copy = [&](const auto& copy) {
    if (copy.copyKind != CUPTI_ACTIVITY_MEMCPY_KIND_HTOH) {
      visit(copy);
    }
  };
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    visit(reinterpret_cast<const CUpti_ActivityKernel9&>(record));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    visit_copy(reinterpret_cast<const CUpti_ActivityMemcpy6&>(record));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
    visit_copy(reinterpret_cast<const CUpti_ActivityMemcpyPtoP4&>(record));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    visit(reinterpret_cast<const CUpti_ActivityMemset4&>(record));
  } else {
    return false;
  }
  return true;
}

}  // namespace gpuscope::gpu
