#pragma once

#include "base/os/process.hpp"

namespace gpuscope::testing {

// Under `make test-arm`, where floating point is about a thousand times as slow.
inline bool is_emulated() { return os::environment_variable("GPUSCOPE_EMULATED").has_value(); }

inline constexpr const char* kTooSlowToEmulate = "its matmuls are too large for an emulator";

}  // namespace gpuscope::testing
