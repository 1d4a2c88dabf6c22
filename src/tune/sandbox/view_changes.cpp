#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <filesystem>
#include <memory>
#include <utility>

#include "base/os/descriptor.hpp"
#include "tune/sandbox/upper_files.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {
namespace {

constexpr unsigned kRenameExchange = 2;

mode_t entry_type(const dirent& entry, const std::string& path) {
  struct stat status{};
  if (entry.d_type == DT_UNKNOWN && ::lstat(path.c_str(), &status) == 0) {
    return status.st_mode & S_IFMT;
  }
  return static_cast<mode_t>(DTTOIF(entry.d_type));
}

}  // namespace

View::View(Layers layers) : layers_(std::move(layers)) {
  layers_.shared.insert(layers_.shared.end(), {"/proc", "/sys"});
  entries_["/"] = {.origin = "/", .is_upper = false};
  if (!layers_.shared_memory_upper.empty()) {
    make_placeholder(layers_.upper + "/dev", "", S_IFDIR);
    make_placeholder(layers_.upper + "/dev/shm", "", S_IFDIR);
  }
  // The layers look empty, or a program that clears /tmp would find all its files there again.
  for (const std::string& upper : {layers_.upper, layers_.shared_memory_upper}) {
    if (!upper.empty()) {
      settle(resolve(upper, false)) = {};
    }
  }
}

View::Entry& View::settle(const Place& place) {
  if (const auto entry = entries_.find(place.path); entry != entries_.end()) {
    return entry->second;
  }
  const auto add = [&](const Place& next) -> Entry& {
    const bool is_lower = !next.is_upper && next.type != 0;
    if (is_lower) {
      make_placeholder(upper_path(next.path), next.origin, next.type);
    }
    return entries_[next.path] = is_lower ? Entry{next.origin, false} : Entry{};
  };
  for (std::size_t end = 0; (end = place.path.find('/', end + 1)) != std::string::npos;) {
    if (const std::string folder = place.path.substr(0, end); !entries_.contains(folder)) {
      add(resolve(folder, false));
    }
  }
  return add(place);
}

void View::prepare_parent(const Place& place) {
  const Place folder = parent(place);
  if (folder.is_upper) {
    return;
  }
  if (::access(folder.real.c_str(), W_OK | X_OK) != 0) {
    os::throw_errno();
  }
  Entry& entry = settle(folder);
  copy_attributes(folder.origin, upper_path(folder.path));
  entry.is_upper = true;
}

std::string View::prepare_creation(const Place& place) {
  if (!place.is_upper && !place.is_shared) {
    prepare_parent(place);
    settle(place);
  }
  return place.is_shared ? place.real : upper_path(place.path);
}

std::string View::copy_up(const Place& place, bool keeps_contents) {
  if (place.is_shared) {
    return place.real;
  }
  std::string upper = upper_path(place.path);
  // The program may be about to take away the permission that placeholders need.
  fill(place);
  if (!place.is_upper) {
    Entry& entry = settle(place);
    if (place.type == S_IFREG && keeps_contents) {
      copy_contents(place.origin, upper);
    }
    copy_attributes(place.origin, upper);
    entry.is_upper = true;
  }
  return upper;
}

bool View::is_filled(const Place& folder) const {
  const auto entry = entries_.find(folder.path);
  return folder.origin.empty() || (entry != entries_.end() && entry->second.is_filled);
}

void View::fill(const Place& folder) {
  if (folder.type != S_IFDIR || is_filled(folder)) {
    return;
  }
  Entry& entry = settle(folder);
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.origin.c_str()), ::closedir);
  if (!listing) {
    os::throw_errno();
  }
  const std::string prefix = folder.path == "/" ? "/" : folder.path + "/";
  while (const dirent* const next = ::readdir(listing.get())) {
    const std::string name = next->d_name;
    if (name != "." && name != ".." && !entries_.contains(prefix + name)) {
      const std::string origin = folder.origin + "/" + name;
      make_placeholder(upper_path(prefix + name), origin, entry_type(*next, origin));
    }
  }
  entry.is_filled = true;
}

// The keys of the result are relative to `path`.
View::Entries View::take_tree(const std::string& path) {
  Entries tree;
  tree[""] = std::exchange(entries_.at(path), {});
  const std::string prefix = path + "/";
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); entry = entries_.erase(entry)) {
    tree[entry->first.substr(path.size())] = std::move(entry->second);
  }
  return tree;
}

void View::put_tree(const std::string& path, const Entries& tree) {
  for (const auto& [below, entry] : tree) {
    entries_[path + below] = entry;
    if (!entry.origin.empty()) {
      renamed_[entry.origin] = path + below;
    }
  }
}

void View::remove(const Place& place, int flags) {
  prepare_parent(place);
  settle(place);
  if ((flags & AT_REMOVEDIR) != 0) {
    fill(place);
  }
  if (::unlinkat(AT_FDCWD, upper_path(place.path).c_str(), flags) != 0) {
    os::throw_errno();
  }
  take_tree(place.path);
  // Loaders make and remove a name for each batch, and memory must not grow with them.
  const Place folder = parent(place);
  struct stat status{};
  const std::string lower = folder.origin + place.path.substr(place.path.rfind('/'));
  if (folder.origin.empty() || (::lstat(lower.c_str(), &status) != 0 && errno == ENOENT)) {
    entries_.erase(place.path);
  }
}

void View::rename(const Place& from, const Place& to, unsigned flags) {
  for (const Place* const place : {&from, &to}) {
    prepare_parent(*place);
    settle(*place);
  }
  if (flags == 0 && from.type == S_IFDIR) {
    fill(to);  // Only an empty folder can be replaced.
  }
  const std::string source = upper_path(from.path);
  const std::string target = upper_path(to.path);
  if ((flags == 0 ? ::rename(source.c_str(), target.c_str())
                  : ::syscall(SYS_renameat2, AT_FDCWD, source.c_str(), AT_FDCWD, target.c_str(),
                              flags)) != 0) {
    os::throw_errno();
  }
  const Entries moved = take_tree(from.path);
  const Entries replaced = take_tree(to.path);
  if ((flags & kRenameExchange) != 0) {
    put_tree(from.path, replaced);
  }
  put_tree(to.path, moved);
}

void View::set_socket_name(const Place& place, std::string name) {
  settle(place).socket_name = std::move(name);
}

std::string View::socket_name(const Place& place) const {
  const auto entry = entries_.find(place.path);
  return entry == entries_.end() ? "" : entry->second.socket_name;
}

}  // namespace gpuscope::tune
