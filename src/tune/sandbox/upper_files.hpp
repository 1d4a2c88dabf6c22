#pragma once

#include <sys/types.h>

#include <string>

// What is done on the disk for the upper layer. Failures throw std::system_error.
namespace gpuscope::tune {

// Empty if there is no such link.
std::string link_target(const std::string& path);

// An empty entry of the origin's type, for the kernel to list, rename and remove in its place. One
// that is there already stays.
void make_placeholder(const std::string& path, const std::string& origin, mode_t type);

void copy_contents(const std::string& origin, const std::string& path);

// The owner as far as this user may give it, the permissions and the times.
void copy_attributes(const std::string& origin, const std::string& path);

}  // namespace gpuscope::tune
