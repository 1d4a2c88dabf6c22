#include "tune/sandbox/filter.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/os/descriptor.hpp"
#include "tune/sandbox/registers.hpp"
#include "tune/sandbox/system_calls.hpp"

namespace gpuscope::tune {
namespace {

using Instructions = std::vector<sock_filter>;

sock_filter bpf_load(std::size_t offset) {
  return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<std::uint32_t>(offset)};
}

sock_filter bpf_return(std::uint32_t action) { return {BPF_RET | BPF_K, 0, 0, action}; }

sock_filter bpf_error(int error) {
  return bpf_return(SECCOMP_RET_ERRNO | static_cast<std::uint32_t>(error));
}

sock_filter bpf_jump(int test, long value, std::size_t if_so, std::size_t if_not) {
  return {static_cast<std::uint16_t>(BPF_JMP | test | BPF_K), static_cast<std::uint8_t>(if_so),
          static_cast<std::uint8_t>(if_not), static_cast<std::uint32_t>(value)};
}

// Both processors are little-endian, so this is the lower half.
sock_filter bpf_load_argument(int index) {
  return bpf_load(offsetof(seccomp_data, args) + static_cast<std::size_t>(index) * 8);
}

Instructions instructions_for(const TracedCall& call) {
  const sock_filter allow = bpf_return(SECCOMP_RET_ALLOW);
  const sock_filter trace = bpf_return(SECCOMP_RET_TRACE);
  if (call.kind == CallKind::kStatus) {
    return {bpf_load_argument(call.flags), bpf_jump(BPF_JSET, AT_EMPTY_PATH, 0, 1), allow, trace};
  }
  if (call.kind == CallKind::kSendTo) {
    // send() is sendto() with an address of no length.
    return {bpf_load_argument(5), bpf_jump(BPF_JEQ, 0, 0, 1), allow, trace};
  }
  return {trace};
}

}  // namespace

void install_seccomp_filter() {
  Instructions code{bpf_load(offsetof(seccomp_data, arch)),
                    bpf_jump(BPF_JEQ, audit_architecture(), 1, 0),
                    bpf_error(ENOSYS),
                    bpf_load(offsetof(seccomp_data, nr)),
                    bpf_jump(BPF_JGE, kFirstUnknownCall, 0, 1),  // Those of x32 too.
                    bpf_error(ENOSYS)};
  for (const TracedCall& call : traced_calls()) {
    const Instructions body = instructions_for(call);
    code.push_back(bpf_jump(BPF_JEQ, call.number, 0, body.size()));
    code.insert(code.end(), body.begin(), body.end());
  }
  for (const RefusedCall& call : refused_calls()) {
    code.insert(code.end(), {bpf_jump(BPF_JEQ, call.number, 0, 1), bpf_error(call.error)});
  }
  code.push_back(bpf_return(SECCOMP_RET_ALLOW));

  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  // Without this flag, kernels before 5.16 slow a filtered program with Spectre mitigations.
  constexpr unsigned kAllowSpeculation = 4;
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, kAllowSpeculation, &program) != 0 &&
       ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)) {
    os::throw_errno();
  }
}

}  // namespace gpuscope::tune
