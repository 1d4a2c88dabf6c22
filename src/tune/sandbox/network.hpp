#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace gpuscope::tune {

// An IPv4 address is in its mapped form, ::ffff:a.b.c.d.
using IpAddress = std::array<std::uint8_t, 16>;

struct Endpoint {
  IpAddress address{};
  int port = 0;
};

// From the bytes of a sockaddr, if it is of IPv4 or IPv6.
std::optional<Endpoint> parse_endpoint(std::string_view socket_address);

// This machine's addresses, and the servers that are not the program's.
struct LocalNetwork {
  std::set<IpAddress> addresses;
  std::set<int> tcp_ports;
  std::set<int> udp_ports;
  std::set<std::string> abstract_sockets;
};

LocalNetwork read_local_network();

// The errno with which a connection fails, or 0. `protocol` is the kernel's name for it, such as
// "TCPv6", or empty if that is unknown.
int connection_error(const LocalNetwork& before, const Endpoint& to, std::string_view protocol);

// Whether a Unix socket is of a daemon that CUDA or the look-up of users needs.
bool is_system_socket(std::string_view name);

}  // namespace gpuscope::tune
