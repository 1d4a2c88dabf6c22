#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include <cerrno>
#include <string>

#include "tune/sandbox/call.hpp"
#include "tune/sandbox/network.hpp"

namespace gpuscope::tune {
namespace {

Endpoint endpoint_at(const std::string& host, std::uint16_t port) {
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  const bool is_four = ::inet_pton(AF_INET, host.c_str(), &four.sin_addr) == 1;
  EXPECT_TRUE(is_four || ::inet_pton(AF_INET6, host.c_str(), &six.sin6_addr) == 1);
  return parse_endpoint(is_four ? bytes_of(four) : bytes_of(six)).value_or(Endpoint{});
}

TEST(SandboxNetwork, OtherHostsAreUnreachable) {
  const LocalNetwork network{.addresses = {endpoint_at("192.0.2.1", 0).address}};
  for (const char* host : {"192.0.2.2", "::ffff:192.0.2.2", "2001:db8::1", "2001:db8::7f00:1"}) {
    EXPECT_EQ(connection_error(network, endpoint_at(host, 443), "TCP"), ENETUNREACH) << host;
  }
  for (const char* host : {"192.0.2.1", "::ffff:192.0.2.1", "127.0.1.1", "0.0.0.0", "::1", "::"}) {
    EXPECT_EQ(connection_error(network, endpoint_at(host, 443), "TCP"), 0) << host;
  }
}

TEST(SandboxNetwork, AnOlderServerTakesItsPortForItsProtocolOnly) {
  const LocalNetwork network{.tcp_ports = {5000}, .udp_ports = {8125}};
  EXPECT_EQ(connection_error(network, endpoint_at("::1", 5000), "TCPv6"), ECONNREFUSED);
  EXPECT_EQ(connection_error(network, endpoint_at("::1", 5000), "UDPv6"), 0);
  EXPECT_EQ(connection_error(network, endpoint_at("127.0.0.1", 8125), "TCP"), 0);
  EXPECT_EQ(connection_error(network, endpoint_at("127.0.0.1", 8125), ""), ECONNREFUSED);
}

TEST(SandboxNetwork, OnlyTheDaemonsOfCudaAndOfUsersAreExempt) {
  for (const char* name : {"/run/nvidia-persistenced/socket", "/tmp/nvidia-mps/control",
                           "/run/nscd/socket", "/var/lib/sss/pipes/nss"}) {
    EXPECT_TRUE(is_system_socket(name)) << name;
  }
  for (const char* name : {"/run/docker.sock", "/home/nvidia/tracker.sock", "@/tmp/.X11-unix/X0"}) {
    EXPECT_FALSE(is_system_socket(name)) << name;
  }
}

}  // namespace
}  // namespace gpuscope::tune
