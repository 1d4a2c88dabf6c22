#pragma once

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/path_argument.hpp"
#include "tune/sandbox/view.hpp"

// For chmod, chown, utimensat, setxattr and their relatives.
namespace gpuscope::tune {

void set_attributes_by_path(View& view, Call& call, const PathArgument& file);
void set_attributes_by_descriptor(View& view, Call& call);

}  // namespace gpuscope::tune
