#pragma once

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/system_calls.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {

// Makes a call that names a file act on the view. Throws std::system_error where it must fail.
void handle_file_call(View& view, const TracedCall& form, Call& call);

}  // namespace gpuscope::tune
