#include "tune/sandbox/file_calls.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "tune/sandbox/attribute_calls.hpp"
#include "tune/sandbox/path_argument.hpp"
#include "tune/sandbox/scripts.hpp"
#include "tune/sandbox/upper_files.hpp"

namespace gpuscope::tune {
namespace {

void require_write_permission(const Place& place) {
  if (!place.is_upper && ::access(place.real.c_str(), W_OK) != 0) {
    fail_call(errno);
  }
}

// "." or ".." where the path ends in one, which the lookup has hidden from the kernel.
std::string_view final_dots(std::string_view text) {
  text = text.substr(0, text.find_last_not_of('/') + 1);
  text = text.substr(text.rfind('/') + 1);
  return text == "." || text == ".." ? text : "";
}

class FileCall {
 public:
  FileCall(View& view, const TracedCall& form, Call& call)
      : view_(&view),
        form_(form),
        call_(&call),
        flags_(form.flags < 0 ? 0 : call.integer(form.flags)) {}

  // NOLINTBEGIN(readability-avoid-return-with-void-value): it reads as a table.
  void handle() {
    using enum CallKind;
    switch (form_.kind) {
      case kReadLink:
        return read_link();
      case kChangeFolder:
        return change_folder();
      case kGetFolder:
        return get_folder();
      case kExecute:
        return execute();
      case kOpen:
        return open(flags_);
      case kCreateEmpty:
        return open(O_WRONLY | O_CREAT | O_TRUNC);
      case kMake:
        return create(first(LastLink::kKeptWithSlash));
      case kTruncate:
        return write(first(LastLink::kFollowed), call_->argument(1) != 0);
      case kSetAttributes:
        return set_attributes();
      case kUnlink:
        return remove(flags_);
      case kRemoveFolder:
        return remove(AT_REMOVEDIR);
      case kRename:
        return rename();
      case kLink:
        return link();
      default:
        return first().redirect_if_diverted(*call_);
    }
  }
  // NOLINTEND(readability-avoid-return-with-void-value)

 private:
  PathArgument first(LastLink last) const { return look_up(*view_, *call_, form_.first, last); }

  PathArgument first() const {
    const bool follows = form_.follows_link && (flags_ & AT_SYMLINK_NOFOLLOW) == 0;
    return first(follows ? LastLink::kFollowed : LastLink::kKept);
  }

  PathArgument second() const {
    return look_up(*view_, *call_, form_.second, LastLink::kKeptWithSlash);
  }

  void read_link() {
    const PathArgument link = first();
    if (link.type == S_IFLNK && is_within(link.path, "/proc")) {
      const std::string real = link_target(link.real);
      if (std::string path = view_->path_of(real); path != real) {
        const int room = std::max(0, call_->integer(link.index + 2));
        path.resize(std::min(path.size(), static_cast<std::size_t>(room)));
        write_memory(call_->thread, call_->argument(link.index + 1), path);
        call_->result = std::ssize(path);
        return;
      }
    }
    link.redirect_if_diverted(*call_);
  }

  void change_folder() {
    PathArgument folder = first();
    // Those who read /proc/PID/cwd from outside then find the user's own folder.
    if (folder.origin == folder.path) {
      folder.real = folder.origin;
    }
    folder.redirect_if_diverted(*call_);
  }

  void get_folder() {
    const std::string real = descriptor_path(call_->thread, AT_FDCWD);
    if (const std::string path = view_->path_of(real); path != real) {
      if (path.ends_with(" (deleted)")) {
        fail_call(ENOENT);
      }
      if (path.size() >= call_->argument(1)) {
        fail_call(ERANGE);
      }
      write_memory(call_->thread, call_->argument(0), path + '\0');
      call_->result = std::ssize(path) + 1;
    }
  }

  void execute() {
    const PathArgument file = first();
    if (!file.is_diverted || !start_interpreter(*view_, *call_, file)) {
      file.redirect_if_diverted(*call_);
    }
  }

  void open(int flags) {
    if ((flags & O_PATH) != 0) {
      flags &= O_PATH | O_NOFOLLOW;
    }
    const bool creates = (flags & O_CREAT) != 0;
    const bool is_exclusive = creates && (flags & O_EXCL) != 0;
    const bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC) != 0;
    const PathArgument file =
        first(is_exclusive || (flags & O_NOFOLLOW) != 0 ? LastLink::kKept : LastLink::kFollowed);
    if (creates && file.text.ends_with('/')) {
      first(LastLink::kKeptWithSlash).require_parent();
      fail_call(EISDIR);
    }
    if (is_exclusive || (creates && file.type == 0)) {
      create(file);
    } else if ((flags & O_TMPFILE) == O_TMPFILE) {
      open_unnamed(file);
    } else if (writes) {
      write(file, (flags & O_TRUNC) == 0 || (flags & O_DIRECTORY) != 0);
    } else if (file.is_upper && file.type == S_IFDIR && (flags & O_PATH) == 0) {
      open_changed_folder(file);
    } else {
      file.redirect_if_diverted(*call_);
    }
  }

  void open_unnamed(const PathArgument& folder) {
    folder.require_file();
    if (folder.type != S_IFDIR) {
      fail_call(ENOTDIR);
    }
    // Preparing a name in the folder brings that into the upper layer, and spares filling it.
    const std::string file =
        view_->prepare_creation(view_->resolve(folder.path + "/.unnamed", false));
    folder.redirect(*call_, file.substr(0, file.rfind('/')));
  }

  void open_changed_folder(const PathArgument& folder) {
    // rm and find climb back with "..", and give up unless they find the inode that they left.
    const bool climbs_back = folder.text == ".." && form_.first.folder >= 0 &&
                             call_->integer(form_.first.folder) != AT_FDCWD;
    if (climbs_back && !view_->is_filled(folder)) {
      folder.redirect(*call_, folder.origin);
    } else {
      view_->fill(folder);
      folder.redirect(*call_, folder.real);
    }
  }

  void create(const PathArgument& file) {
    file.require_parent();
    if (file.type != 0) {
      fail_call(EEXIST);
    }
    file.redirect(*call_, view_->prepare_creation(file));
  }

  void write(const PathArgument& file, bool keeps_contents) {
    file.require_file();
    if (file.type == S_IFBLK) {
      fail_call(EACCES);
    }
    if (file.type != S_IFREG || file.is_shared) {
      file.redirect_if_diverted(*call_);
      return;
    }
    require_write_permission(file);
    file.redirect(*call_, view_->copy_up(file, keeps_contents));
  }

  bool names_descriptor() const {
    const auto [folder, path] = form_.first;
    return folder >= 0 && (path < 0 || call_->argument(path) == 0 ||
                           ((flags_ & AT_EMPTY_PATH) != 0 &&
                            read_path(call_->thread, call_->argument(path)).empty()));
  }

  void set_attributes() {
    if (names_descriptor()) {
      set_attributes_by_descriptor(*view_, *call_);
    } else {
      set_attributes_by_path(*view_, *call_, first());
    }
  }

  void remove(int flags) {
    const PathArgument file = first(LastLink::kKeptWithSlash);
    file.require_file();
    if (const auto dots = final_dots(file.text); !dots.empty() && flags == AT_REMOVEDIR) {
      fail_call(dots == "." ? EINVAL : ENOTEMPTY);
    }
    if (file.is_shared && view_->has_shared_parent(file)) {
      file.redirect(*call_, file.real);
    } else {
      view_->remove(file, flags);
      call_->result = 0;
    }
  }

  void rename() {
    const PathArgument from = first(LastLink::kKeptWithSlash);
    const PathArgument to = second();
    from.require_parent();
    to.require_parent();
    if (!final_dots(from.text).empty() || !final_dots(to.text).empty()) {
      fail_call(EBUSY);
    }
    from.require_file();
    if (from.type != S_IFDIR && to.text.ends_with('/')) {
      fail_call(ENOTDIR);
    }
    const bool is_real = view_->has_shared_parent(from);
    if (is_real != view_->has_shared_parent(to)) {
      fail_call(EXDEV);
    }
    if (is_real) {
      from.redirect(*call_, from.real);
      to.redirect(*call_, to.real);
    } else {
      view_->rename(from, to, static_cast<unsigned>(flags_));
      call_->result = 0;
    }
  }

  void link() {
    PathArgument from;
    if (names_descriptor()) {
      const std::string path = "/proc/self/fd/" + std::to_string(call_->integer(0));
      from = look_up(*view_, call_->thread, AT_FDCWD, path, LastLink::kFollowed);
      from.index = form_.first.path;
      call_->set_argument(form_.flags, AT_SYMLINK_FOLLOW);
    } else {
      from = first((flags_ & AT_SYMLINK_FOLLOW) != 0 ? LastLink::kFollowed : LastLink::kKept);
    }
    from.require_file();
    const PathArgument to = second();
    if (to.error == 0 && to.type == 0 && to.text.ends_with('/')) {
      fail_call(ENOENT);
    }
    create(to);
    if (from.type == S_IFDIR || !(from.is_upper || from.is_shared || from.can_be_copied())) {
      fail_call(EPERM);
    }
    // A second name would let writes through to a real file. One from O_TMPFILE has no first.
    if (from.is_shared != to.is_shared && !is_within(from.path, "/proc")) {
      fail_call(EXDEV);
    }
    from.redirect(*call_, view_->copy_up(from));
  }

  View* view_;
  TracedCall form_;
  Call* call_;
  int flags_;
};

}  // namespace

void handle_file_call(View& view, const TracedCall& form, Call& call) {
  FileCall(view, form, call).handle();
}

}  // namespace gpuscope::tune
