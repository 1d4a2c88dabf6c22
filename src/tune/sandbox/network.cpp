#include "tune/sandbox/network.hpp"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "base/os/files.hpp"
#include "base/text.hpp"

namespace gpuscope::tune {
namespace {

constexpr IpAddress kMappedZero{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
constexpr IpAddress kLoopback6{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
constexpr std::size_t kMappedPrefixBytes = 12;

// A connection to the unspecified address goes to this machine too.
bool is_loopback(const IpAddress& address) {
  return address == IpAddress{} || address == kMappedZero || address == kLoopback6 ||
         (std::equal(address.begin(), address.begin() + kMappedPrefixBytes, kMappedZero.begin()) &&
          address[kMappedPrefixBytes] == 127);
}

std::vector<std::string> socket_table(const std::string& name) {
  return split(os::read_file("/proc/net/" + name).value_or(""), "\n");
}

// A row begins "0: 0100007F:1F90 00000000:0000 0A", with the port and the state in hexadecimal.
std::set<int> ports_in_state(const std::string& protocol, std::string_view state) {
  std::set<int> ports;
  for (const std::string& table : {protocol, protocol + "6"}) {
    for (const std::string& row : socket_table(table)) {
      if (const auto fields = split(row, " :"); fields.size() > 5 && fields[5] == state) {
        ports.insert(static_cast<int>(std::strtol(fields[2].c_str(), nullptr, 16)));
      }
    }
  }
  return ports;
}

std::set<IpAddress> interface_addresses() {
  std::set<IpAddress> addresses;
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) {
    return addresses;
  }
  for (const ifaddrs* next = list; next != nullptr; next = next->ifa_next) {
    if (const sockaddr* const address = next->ifa_addr) {
      const std::size_t size =
          address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr);
      if (const auto endpoint = parse_endpoint({reinterpret_cast<const char*>(address), size})) {
        addresses.insert(endpoint->address);
      }
    }
  }
  ::freeifaddrs(list);
  return addresses;
}

}  // namespace

std::optional<Endpoint> parse_endpoint(std::string_view socket_address) {
  sockaddr_in6 six{};
  sockaddr_in four{};
  socket_address.copy(reinterpret_cast<char*>(&six), sizeof six);
  socket_address.copy(reinterpret_cast<char*>(&four), sizeof four);
  Endpoint endpoint{kMappedZero, ntohs(four.sin_port)};
  if (four.sin_family == AF_INET) {
    std::memcpy(&endpoint.address[kMappedPrefixBytes], &four.sin_addr, sizeof four.sin_addr);
  } else if (six.sin6_family == AF_INET6) {
    std::memcpy(endpoint.address.data(), &six.sin6_addr, sizeof six.sin6_addr);
  } else {
    return std::nullopt;
  }
  return endpoint;
}

LocalNetwork read_local_network() {
  LocalNetwork network{interface_addresses(), ports_in_state("tcp", "0A"),
                       ports_in_state("udp", "07")};
  for (const std::string& row : socket_table("unix")) {
    if (const std::size_t start = row.find(" @"); start != std::string::npos) {
      network.abstract_sockets.insert(row.substr(start + 1));
    }
  }
  return network;
}

int connection_error(const LocalNetwork& before, const Endpoint& to, std::string_view protocol) {
  if (!is_loopback(to.address) && !before.addresses.contains(to.address)) {
    return ENETUNREACH;
  }
  const bool is_taken = (!protocol.starts_with("UDP") && before.tcp_ports.contains(to.port)) ||
                        (!protocol.starts_with("TCP") && before.udp_ports.contains(to.port));
  return is_taken ? ECONNREFUSED : 0;
}

bool is_system_socket(std::string_view name) {
  return contains_any(name, {"/nvidia-", "/run/nvidia/", "@nvidia", "@cuda", "/run/nscd/",
                             "/sss/pipes/", "/run/systemd/userdb/"});
}

}  // namespace gpuscope::tune
