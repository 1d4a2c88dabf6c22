#pragma once

#include <cupti.h>

#include <stdexcept>
#include <string>

// NVIDIA's libraries, as the process has them. Failures throw std::runtime_error.
namespace gpuscope::nvidia {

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
  GPUSCOPE_FUNCTION(cuptiFinalize);

  // Before CUDA 12.6, CUPTI could crash a program with CUDA graphs when attached a second time.
  bool can_detach() const { return version >= 24; }

  // `doing` completes "CUPTI could not …".
  void check(CUptiResult status, const char* doing) const;
};

// For Functions. Null unless the program has loaded it.
void* loaded_driver();

// The program's own CUPTI where it has one: a second under the same name would displace it.
// `other_remedy` follows "update gpuscope" where its version is unknown.
Cupti load_cupti(const std::string& other_remedy = "");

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

}  // namespace gpuscope::nvidia
