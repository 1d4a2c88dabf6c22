#include "tune/sandbox/scripts.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <string>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gpuscope::tune {

bool start_interpreter(View& view, Call& call, const PathArgument& file) {
  if (file.type != S_IFREG || ::access(file.real.c_str(), X_OK) != 0) {
    return false;
  }
  constexpr std::size_t kMostLineBytes = 256;
  const std::string start = os::read_file(file.real, kMostLineBytes).value_or("");
  if (!start.starts_with("#!")) {
    return false;
  }
  const std::string_view line = trimmed(std::string_view(start).substr(2, start.find('\n') - 2));
  const std::size_t gap = std::min(line.find_first_of(" \t"), line.size());
  const PathArgument interpreter =
      look_up(view, call.thread, AT_FDCWD, std::string(line.substr(0, gap)), LastLink::kFollowed);
  interpreter.require_file();

  std::string pointers(bytes_of(call.push(interpreter.text)));
  if (const std::string_view option = trimmed(line.substr(gap)); !option.empty()) {
    pointers += bytes_of(call.push(option));
  }
  const bool is_from_descriptor = file.index == 1 && call.integer(0) != AT_FDCWD;
  pointers += bytes_of(call.push(is_from_descriptor ? file.path : file.text));
  const std::string null(sizeof(char*), '\0');
  const std::uint64_t old = call.argument(file.index + 1);
  for (std::uint64_t at = old; old != 0; at += null.size()) {
    const std::string pointer = read_memory(call.thread, at, null.size());
    if (pointer == null) {
      break;
    }
    pointers += at == old ? "" : pointer;
  }
  call.set_argument(file.index + 1, call.push(pointers + null));
  call.set_argument(file.index, call.push(interpreter.real));
  return true;
}

}  // namespace gpuscope::tune
