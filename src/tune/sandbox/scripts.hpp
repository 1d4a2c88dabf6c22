#pragma once

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/path_argument.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {

// Turns the exec of a script into that of its interpreter, and says whether `file` is a script.
// The kernel would tell the interpreter the real path, and the script would look for its
// neighbours there.
bool start_interpreter(View& view, Call& call, const PathArgument& file);

}  // namespace gpuscope::tune
