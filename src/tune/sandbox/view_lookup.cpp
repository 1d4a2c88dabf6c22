#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tune/sandbox/upper_files.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {
namespace {

constexpr std::string_view kSharedMemory = "/dev/shm";
constexpr int kMostLinks = 40;

std::string joined_path(const std::string& folder, std::string_view name) {
  std::string path;
  path.reserve(folder.size() + name.size() + 1);
  return path.append(folder).append(folder == "/" ? "" : "/").append(name);
}

}  // namespace

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || path[folder.size()] == '/' || folder == "/");
}

struct View::Lookup {
  int thread = 0;
  std::string rest;
  std::vector<Place> chain;  // From the root on.
  int links = 0;
  bool is_diverted = false;

  // Empty at the end.
  std::string take_name() {
    const std::size_t start = std::min(rest.find_first_not_of('/'), rest.size());
    const std::size_t end = std::min(rest.find('/', start), rest.size());
    std::string name = rest.substr(start, end - start);
    rest.erase(0, end);
    return name;
  }

  Place failure(int error) const { return {.error = error, .is_diverted = is_diverted}; }
};

std::string View::upper_path(const std::string& path) const {
  if (!layers_.shared_memory_upper.empty() && is_within(path, kSharedMemory)) {
    return layers_.shared_memory_upper + path.substr(kSharedMemory.size());
  }
  return layers_.upper + path;
}

std::string View::path_of(const std::string& real) const {
  const std::string& memory = layers_.shared_memory_upper;
  if (is_within(real, layers_.upper)) {
    return real == layers_.upper ? "/" : real.substr(layers_.upper.size());
  }
  if (!memory.empty() && is_within(real, memory)) {
    return std::string(kSharedMemory) + real.substr(memory.size());
  }
  for (std::string_view start = real; !renamed_.empty() && start.starts_with('/');
       start = start.substr(0, start.rfind('/'))) {
    if (const auto found = renamed_.find(start); found != renamed_.end()) {
      return found->second + real.substr(start.size());
    }
  }
  return real;
}

bool View::is_upper_path(std::string_view real) const {
  const auto is_below = [&](const std::string& upper) {
    return !upper.empty() && real.size() > upper.size() + 1 && is_within(real, upper);
  };
  return is_below(layers_.upper) || is_below(layers_.shared_memory_upper);
}

Place View::root() const {
  const bool is_upper = entries_.at("/").is_upper;
  return {"/", is_upper ? layers_.upper : "/", "/", S_IFDIR, 0, is_upper};
}

Place View::child(const Place& folder, std::string_view name) {
  Place place{.path = joined_path(folder.path, name)};
  if (const auto entry = entries_.find(place.path); entry != entries_.end()) {
    place.origin = entry->second.origin;
    place.is_upper = entry->second.is_upper;
  } else if (folder.origin.empty()) {
    place.is_upper = true;
  } else {
    place.origin = joined_path(folder.origin, name);
  }
  place.real = place.is_upper ? upper_path(place.path) : place.origin;
  place.is_shared = !place.is_upper && std::ranges::any_of(layers_.shared, [&](const auto& shared) {
    return is_within(place.real, shared);
  });
  // A lower folder stays a folder when it is copied up.
  if (lower_folders_.contains(place.origin)) {
    place.type = S_IFDIR;
  } else if (struct stat status{}; ::lstat(place.real.c_str(), &status) == 0) {
    place.type = status.st_mode & S_IFMT;
    if (place.type == S_IFDIR && !place.is_upper && !place.is_shared) {
      lower_folders_.insert(place.origin);
    }
  } else if (errno != ENOENT) {
    place.error = errno;
  }
  return place;
}

Place View::parent(const Place& place) {
  return resolve(place.path.substr(0, place.path.rfind('/') + 1), false);
}

bool View::has_shared_parent(const Place& place) { return parent(place).is_shared; }

void View::follow_link(Lookup& lookup, const Place& link) const {
  std::string target = link_target(link.real);
  if (link.path == "/proc/self" || link.path == "/proc/thread-self") {
    target = std::to_string(lookup.thread);
  } else if (is_within(link.path, "/proc")) {
    if (target.ends_with(" (deleted)") ||
        (!target.starts_with('/') && target.find(':') != std::string::npos)) {
      // A pipe, a socket or a file without a name, which only the kernel can find.
      lookup.chain.push_back(link);
      lookup.chain.back().type = S_IFIFO;
      return;
    }
    const std::string real = std::exchange(target, path_of(target));
    lookup.is_diverted |= real != target;
  }
  if (target.starts_with('/')) {
    lookup.chain.resize(1);
  }
  lookup.rest.insert(0, target);
}

Place View::resolve(std::string_view path, bool follows_last, int thread) {
  Lookup lookup{.thread = thread, .rest = std::string(path)};
  lookup.chain.reserve(16);
  lookup.chain.push_back(root());
  for (std::string name; !(name = lookup.take_name()).empty();) {
    if (const mode_t type = lookup.chain.back().type; type != S_IFDIR) {
      return lookup.failure(type == 0 ? ENOENT : ENOTDIR);
    }
    if (name == ".." && lookup.chain.size() > 1) {
      lookup.chain.pop_back();
    }
    if (name == "." || name == "..") {
      continue;
    }
    Place next = child(lookup.chain.back(), name);
    // The kernel passes through a lower folder just as well as through its copy.
    lookup.is_diverted |= next.origin != next.path;
    if (next.error != 0) {
      return lookup.failure(next.error);
    }
    const bool is_last = lookup.rest.find_first_not_of('/') == std::string::npos;
    if (next.type != S_IFLNK || (is_last && !follows_last)) {
      lookup.chain.push_back(std::move(next));
    } else if (++lookup.links > kMostLinks) {
      return lookup.failure(ELOOP);
    } else {
      follow_link(lookup, next);
    }
  }
  Place place = std::move(lookup.chain.back());
  place.is_diverted = lookup.is_diverted || place.is_upper;
  return place;
}

}  // namespace gpuscope::tune
