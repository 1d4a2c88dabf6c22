// All that the recorder shows to its process.

#include <dlfcn.h>

#include <string>

#include "base/os/quiet_thread.hpp"
#include "gpu/cupti/cupti_users.hpp"
#include "profiler/injection/nvtx.hpp"
#include "profiler/injection/python_api.hpp"
#include "profiler/injection/session.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {
namespace {

// A failure must not reach the program, and could fail its cuInit.
void start_session(const char* text, bool displaces_profiler = false) noexcept try {
  if (const auto settings = recording::parse_settings(text == nullptr ? "" : text)) {
    Session::start(*settings, displaces_profiler);
  }
} catch (const std::exception&) {
  return;
}

// A shape window tries again, and warns of what fails.
void try_to_make_way() try {
  is_own_thread() = true;
  Session::make_way_for_profiler();
} catch (const std::exception&) {
  return;
}

// On the program's thread, a signal's handler could raise its exception within the probe.
void make_way_and_wait() try {
  without_gil([] { os::start_quiet_thread(try_to_make_way).join(); });
} catch (const std::exception&) {
  return;
}

}  // namespace
}  // namespace gpuscope::injection

using namespace gpuscope;

#pragma GCC visibility push(default)
extern "C" {

// The driver calls this as it starts, by CUDA_INJECTION64_PATH.
int InitializeInjection() {
  injection::start_session(std::getenv(recording::kSettingsVariable));
  return 1;
}

// Each library that has NVTX in it calls this, by NVTX_INJECTION64_PATH.
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  return injection::take_nvtx_calls(export_table) ? 1 : 0;
}

// `gpuscope profile --pid` reads this, to know that the loader has done its work.
// NOLINTNEXTLINE(*-avoid-non-const-global-variables)
int gpuscope_is_loaded = 0;

// It calls this on a thread of the program's, which is to go on at once.
void gpuscope_attach(const char* settings) try {
  os::start_quiet_thread([text = std::string(settings)] {
    injection::is_own_thread() = true;
    injection::start_session(text.c_str());
    // Last, as a job that hangs may never give up the GIL.
    injection::try_to_make_way();
  }).detach();
} catch (const std::exception&) {
  return;
}

// The rest are for the Python package.
void gpuscope_begin_block(const char* settings, int displaces_profiler) {
  // The block may be the first to use CUDA.
  if (::dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    ::dlerror();
  }
  injection::make_way_and_wait();
  injection::start_session(settings,
                           displaces_profiler != 0 && !gpu::has_cupti_user_besides_pytorch());
}

void gpuscope_end_block() try { injection::Session::end_block(); } catch (const std::exception&) {
  return;
}

void gpuscope_mark_step() { injection::mark_step(); }
}
#pragma GCC visibility pop

namespace {

[[gnu::constructor]] void note_being_loaded() { gpuscope_is_loaded = 1; }

}  // namespace
