#include "tune/sandbox/path_argument.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <utility>

#include "tune/sandbox/upper_files.hpp"

namespace gpuscope::tune {

void PathArgument::require_parent() const {
  if (error != 0) {
    fail_call(error);
  }
}

void PathArgument::require_file() const {
  require_parent();
  if (type == 0) {
    fail_call(ENOENT);
  }
  if (type != S_IFDIR && text.ends_with('/')) {
    fail_call(ENOTDIR);
  }
}

void PathArgument::redirect(Call& call, const std::string& real_path) const {
  call.set_argument(index, call.push(text.ends_with('/') ? real_path + "/" : real_path));
}

void PathArgument::redirect_if_diverted(Call& call) const {
  if (!is_diverted) {
    return;
  }
  if (type == 0) {
    call.result = error == 0 ? -ENOENT : -error;
  } else {
    redirect(call, real);
  }
}

std::string descriptor_path(int thread, int descriptor) {
  const std::string name = descriptor == AT_FDCWD ? "/cwd" : "/fd/" + std::to_string(descriptor);
  std::string path = link_target("/proc/" + std::to_string(thread) + name);
  if (path.empty()) {
    fail_call(errno == ENOENT ? EBADF : errno);
  }
  return path;
}

PathArgument look_up(View& view, int thread, int folder, std::string text, LastLink last) {
  if (text.empty()) {
    return {{.error = ENOENT}};
  }
  std::string path = text;
  bool has_moved = false;
  if (!text.starts_with('/')) {
    const std::string real = descriptor_path(thread, folder);
    if (!real.starts_with('/')) {
      fail_call(ENOTDIR);
    }
    const std::string start = view.path_of(real);
    has_moved = start != real;
    path = start + "/" + text;
  } else if (view.is_upper_path(text)) {  // A program finds these in /proc/self/maps.
    path = view.path_of(text);
    has_moved = true;
  }
  const bool follows =
      last == LastLink::kFollowed || (last == LastLink::kKept && text.ends_with('/'));
  PathArgument argument{view.resolve(path, follows, thread), std::move(text)};
  argument.is_diverted |= has_moved;
  return argument;
}

PathArgument look_up(View& view, const Call& call, PathArguments arguments, LastLink last) {
  const int folder = arguments.folder < 0 ? AT_FDCWD : call.integer(arguments.folder);
  PathArgument argument = look_up(view, call.thread, folder,
                                  read_path(call.thread, call.argument(arguments.path)), last);
  argument.index = arguments.path;
  return argument;
}

}  // namespace gpuscope::tune
