#pragma once

#include "analysis/trace/trace.hpp"

namespace gpuscope::trace {

// With programmatic dependent launch, a kernel starts while the one before it on its stream runs,
// and waits for it. This makes it start as that one ends, so that no time counts twice. The
// activities must be sorted, and stay so.
void trim_early_launches(Timeline& timeline);

}  // namespace gpuscope::trace
