#include "tune/sandbox/call.hpp"

#include <sys/ptrace.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstring>

namespace gpuscope::tune {
namespace {

constexpr std::size_t kWordBytes = sizeof(long);

iovec remote_span(std::uint64_t address, std::size_t size) {
  return {reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
}

long peek_word(int thread, std::uint64_t address) {
  errno = 0;
  const long word = ::ptrace(PTRACE_PEEKDATA, thread, address, nullptr);
  if (errno != 0) {
    fail_call(EFAULT);
  }
  return word;
}

}  // namespace

std::string read_memory(int thread, std::uint64_t address, std::size_t size) {
  std::string bytes(size, '\0');
  const iovec local{bytes.data(), size};
  const iovec remote = remote_span(address, size);
  if (::process_vm_readv(thread, &local, 1, &remote, 1, 0) == std::ssize(bytes)) {
    return bytes;
  }
  // Some seccomp profiles permit ptrace and not the faster call.
  const std::size_t before = address % kWordBytes;
  for (bytes.clear(); bytes.size() < before + size;) {
    bytes += bytes_of(peek_word(thread, address - before + bytes.size()));
  }
  return bytes.substr(before, size);
}

std::string read_path(int thread, std::uint64_t address) {
  // No piece crosses into another page, which might not be mapped.
  constexpr std::size_t kPieceBytes = 512;
  for (std::string path; path.size() < PATH_MAX;) {
    const std::uint64_t next = address + path.size();
    path += read_memory(thread, next, kPieceBytes - next % kPieceBytes);
    if (const std::size_t end = path.find('\0'); end < PATH_MAX) {
      path.resize(end);
      return path;
    }
  }
  fail_call(ENAMETOOLONG);
}

void write_memory(int thread, std::uint64_t address, std::string_view bytes) {
  std::string copy(bytes);
  const iovec local{copy.data(), copy.size()};
  const iovec remote = remote_span(address, copy.size());
  if (::process_vm_writev(thread, &local, 1, &remote, 1, 0) == std::ssize(copy)) {
    return;
  }
  const std::size_t before = address % kWordBytes;
  const std::size_t words = (before + bytes.size() + kWordBytes - 1) / kWordBytes;
  copy = read_memory(thread, address - before, words * kWordBytes);
  copy.replace(before, bytes.size(), bytes);
  for (std::size_t at = 0; at < copy.size(); at += kWordBytes) {
    long word = 0;
    std::memcpy(&word, &copy[at], kWordBytes);
    if (::ptrace(PTRACE_POKEDATA, thread, address - before + at, word) != 0) {
      fail_call(EFAULT);
    }
  }
}

std::uint64_t Call::push(std::string_view bytes) {
  std::string padded(bytes);
  padded.resize((bytes.size() / kWordBytes + 1) * kWordBytes);
  if (scratch_used + padded.size() > kScratchBytes) {
    fail_call(E2BIG);
  }
  const std::uint64_t address = scratch + scratch_used;
  write_memory(thread, address, padded);
  scratch_used += padded.size();
  return address;
}

}  // namespace gpuscope::tune
