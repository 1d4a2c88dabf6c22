#pragma once

#include <functional>

#include "tune/sandbox/tracer.hpp"

namespace gpuscope::tune {

// Forks, and returns in the child, which is traced and filtered and has `output` as both streams.
// The caller stays as the tracer: it passes signals on, and ends as the child does. If the
// caller's parent ends first, the tracer kills all that it traces and calls `on_orphaned`.
// Throws std::system_error, in either process.
void fork_traced(int parent, int output, const Tracer::Handler& handler,
                 const std::function<void()>& on_orphaned);

}  // namespace gpuscope::tune
