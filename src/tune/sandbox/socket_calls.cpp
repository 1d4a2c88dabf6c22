#include "tune/sandbox/socket_calls.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <random>
#include <utility>

#include "tune/sandbox/path_argument.hpp"
#include "tune/sandbox/upper_files.hpp"

namespace gpuscope::tune {
namespace {

std::string unix_address(std::string_view name) {
  return std::string(bytes_of(sa_family_t{AF_UNIX})).append(name);
}

// A path, or a null and an abstract name. Empty for another kind of address.
std::string unix_name(const std::string& address) {
  if (!address.starts_with(unix_address(""))) {
    return "";
  }
  const std::string name = address.substr(sizeof(sa_family_t));
  return name.starts_with('\0') ? name : name.substr(0, name.find('\0'));
}

std::string read_address(const Call& call, int index) {
  const auto size = static_cast<socklen_t>(call.argument(index + 1));
  if (size > sizeof(sockaddr_storage)) {
    fail_call(EINVAL);
  }
  return call.argument(index) == 0 ? "" : read_memory(call.thread, call.argument(index), size);
}

void set_unix_address(Call& call, int index, const std::string& name) {
  const std::string address = unix_address(name);
  call.set_argument(index, call.push(address));
  call.set_argument(index + 1, address.size());
}

socklen_t read_length(int thread, std::uint64_t address) {
  socklen_t length = 0;
  std::memcpy(&length, read_memory(thread, address, sizeof length).data(), sizeof length);
  return length;
}

std::string socket_protocol(const Call& call) {
  std::array<char, 32> name{};
  ::getxattr(fmt::format("/proc/{}/fd/{}", call.thread, call.integer(0)).c_str(),
             "system.sockprotoname", name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

SocketCalls::SocketCalls(View& view, std::optional<LocalNetwork> before,
                         std::atomic<bool>& has_refused)
    : view_(&view),
      before_(std::move(before)),
      has_refused_(&has_refused),
      name_prefix_(fmt::format("{}gpuscope-{:08x}-", '\0', std::random_device{}())) {}

void SocketCalls::refuse(int error) {
  *has_refused_ = true;
  fail_call(error);
}

void SocketCalls::bind(Call& call) {
  const std::string path = unix_name(read_address(call, 1));
  if (path.empty() || path.starts_with('\0')) {
    return;
  }
  const PathArgument file = look_up(*view_, call.thread, AT_FDCWD, path, LastLink::kKeptWithSlash);
  file.require_parent();
  if (file.type != 0) {
    fail_call(EADDRINUSE);
  }
  if (file.is_shared) {
    if (file.is_diverted) {
      set_unix_address(call, 1, file.real);
    }
    return;
  }
  make_placeholder(view_->prepare_creation(file), "", S_IFSOCK);
  const std::string name = name_prefix_ + std::to_string(paths_.size());
  view_->set_socket_name(view_->resolve(file.path, false), name);
  paths_[name] = path;
  set_unix_address(call, 1, name);
}

void SocketCalls::connect(Call& call, int index) {
  const std::string address = read_address(call, index);
  std::string name = unix_name(address);
  if (!name.empty() && !name.starts_with('\0')) {
    connect_to_path(call, index, name);
    return;
  }
  if (!before_) {
    return;
  }
  if (const std::optional<Endpoint> endpoint = parse_endpoint(address)) {
    if (const int error = connection_error(*before_, *endpoint, socket_protocol(call))) {
      refuse(error);
    }
  }
  std::ranges::replace(name, '\0', '@');  // As /proc/net/unix shows it.
  if (before_->abstract_sockets.contains(name) && !is_system_socket(name)) {
    refuse(ECONNREFUSED);
  }
}

void SocketCalls::connect_to_path(Call& call, int index, const std::string& path) {
  const PathArgument file = look_up(*view_, call.thread, AT_FDCWD, path, LastLink::kFollowed);
  file.require_file();
  if (const std::string name = view_->socket_name(file); !name.empty()) {
    set_unix_address(call, index, name);
  } else if (file.is_upper || file.type != S_IFSOCK) {
    fail_call(ECONNREFUSED);
  } else if (before_ && !file.is_shared && !is_system_socket(file.real)) {
    refuse(ECONNREFUSED);
  } else if (file.is_diverted) {
    set_unix_address(call, index, file.real);
  }
}

void SocketCalls::report_name(Call& call) const {
  if (paths_.empty()) {
    return;
  }
  const int thread = call.thread;
  const std::uint64_t buffer = call.argument(1);
  const std::uint64_t length = call.argument(2);
  const socklen_t room = read_length(thread, length);
  call.on_exit = [this, thread, buffer, length, room](long result) {
    const socklen_t size = result == 0 ? std::min(room, read_length(thread, length)) : 0;
    const auto found = paths_.find(unix_name(read_memory(thread, buffer, size)));
    if (found != paths_.end()) {
      const std::string address = unix_address(found->second) + '\0';
      write_memory(thread, buffer, address.substr(0, room));
      write_memory(thread, length, bytes_of(static_cast<socklen_t>(address.size())));
    }
  };
}

}  // namespace gpuscope::tune
