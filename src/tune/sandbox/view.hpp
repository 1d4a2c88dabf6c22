#pragma once

#include <sys/stat.h>

#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace gpuscope::tune {

// Whether `path` is `folder` or lies below it.
bool is_within(std::string_view path, std::string_view folder);

// Where a path leads in the view.
struct Place {
  std::string path;    // As the program sees it, without links or dots.
  std::string real;    // What the kernel must be given.
  std::string origin;  // The lower file that it is or was copied from, if any.
  mode_t type = 0;     // S_IFREG or the like, and 0 where there is nothing.
  int error = 0;       // Why the lookup did not get as far as the last name.
  bool is_upper = false;
  bool is_shared = false;    // Changes to it are real.
  bool is_diverted = false;  // The kernel would get elsewhere with the program's own words.

  bool can_be_copied() const { return type == S_IFREG || type == S_IFDIR || type == S_IFLNK; }
};

// The disk with a copy-on-write layer over it, in the words of overlayfs. The upper folder mirrors
// the program's paths. An entry in memory says that a name is settled: the upper folder then has
// the file, or a placeholder for a lower one, or nothing if it was removed. So the kernel judges
// each change, and with its own errors. Failures throw std::system_error.
class View {
 public:
  // All paths are canonical.
  struct Layers {
    std::string upper;
    std::string shared_memory_upper;  // For /dev/shm, and on its file system. May be empty.
    std::vector<std::string> shared;
  };

  explicit View(Layers layers);

  // Looks an absolute path up as the kernel would for this thread.
  Place resolve(std::string_view path, bool follows_last, int thread = 0);

  // The program's name for a path that the kernel gave.
  std::string path_of(const std::string& real) const;

  // Whether this is the real path of something in an upper folder.
  bool is_upper_path(std::string_view real) const;

  // These give the real path on which the program may then act.
  std::string prepare_creation(const Place& place);
  std::string copy_up(const Place& place, bool keeps_contents = true);

  // Completes the upper folder with placeholders, so that it can be listed.
  void fill(const Place& folder);
  bool is_filled(const Place& folder) const;

  // `flags` are those of unlinkat and renameat2.
  void remove(const Place& place, int flags);
  void rename(const Place& from, const Place& to, unsigned flags);

  // Whether names in its folder are really made and removed.
  bool has_shared_parent(const Place& place);

  // A socket's file is a placeholder, and the socket is bound to this abstract name.
  void set_socket_name(const Place& place, std::string name);
  std::string socket_name(const Place& place) const;

 private:
  struct Entry {
    std::string origin;
    bool is_upper = true;
    bool is_filled = false;
    std::string socket_name;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;
  struct Lookup;

  std::string upper_path(const std::string& path) const;
  Place child(const Place& folder, std::string_view name);
  Place root() const;
  Place parent(const Place& place);
  void follow_link(Lookup& lookup, const Place& link) const;

  Entry& settle(const Place& place);
  void prepare_parent(const Place& place);
  Entries take_tree(const std::string& path);
  void put_tree(const std::string& path, const Entries& tree);

  Layers layers_;
  Entries entries_;
  std::map<std::string, std::string, std::less<>> renamed_;  // From an origin to its path.
  std::unordered_set<std::string> lower_folders_;            // Spares most calls of lstat.
};

}  // namespace gpuscope::tune
