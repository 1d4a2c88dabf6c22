#pragma once

namespace gpuscope::tune {

// From here on, this thread and all that it starts stop for their tracer at each of
// traced_calls(). Without a tracer those calls fail. Throws std::system_error.
void install_seccomp_filter();

}  // namespace gpuscope::tune
