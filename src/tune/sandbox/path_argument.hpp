#pragma once

#include <string>

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/system_calls.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {

// A path as a thread gave it, and where it leads.
struct PathArgument : Place {
  std::string text;
  int index = -1;

  // Fails the call unless the lookup got as far as the last name.
  void require_parent() const;
  void require_file() const;

  // Has the kernel use this real path.
  void redirect(Call& call, const std::string& real_path) const;
  void redirect_if_diverted(Call& call) const;
};

// Whether a symbolic link as the last name is followed.
enum class LastLink : unsigned char {
  kFollowed,
  kKept,           // Unless a slash comes after it.
  kKeptWithSlash,  // By calls that make or remove a name.
};

// The kernel's path for a descriptor or for AT_FDCWD. Fails the call if there is none.
std::string descriptor_path(int thread, int descriptor);

// `folder` is a descriptor or AT_FDCWD.
PathArgument look_up(View& view, int thread, int folder, std::string text, LastLink last);
PathArgument look_up(View& view, const Call& call, PathArguments arguments, LastLink last);

}  // namespace gpuscope::tune
