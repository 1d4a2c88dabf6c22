#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/network.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {

// Handles the calls that take a socket's address. They throw std::system_error where they must
// fail. A socket that is bound to a path gets an abstract name instead, since a path in the upper
// folder might not fit in an address.
class SocketCalls {
 public:
  // Without `before`, every connection is permitted.
  SocketCalls(View& view, std::optional<LocalNetwork> before, std::atomic<bool>& has_refused);

  void bind(Call& call);
  // `index` is that of the address, whose length comes next.
  void connect(Call& call, int index);
  void report_name(Call& call) const;

 private:
  void connect_to_path(Call& call, int index, const std::string& path);
  [[noreturn]] void refuse(int error);

  View* view_;
  std::optional<LocalNetwork> before_;
  std::atomic<bool>* has_refused_;
  std::string name_prefix_;
  std::map<std::string, std::string> paths_;  // By abstract name.
};

}  // namespace gpuscope::tune
