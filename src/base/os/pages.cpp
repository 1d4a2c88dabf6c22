#include "base/os/pages.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <sys/mman.h>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::os {

std::shared_ptr<void> map_pages(std::int64_t bytes) {
  const auto used = static_cast<std::size_t>(round_up(bytes, kHugePageBytes));
  const std::size_t mapped = used + kHugePageBytes;
  void* const base =
      ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) {
    throw OutOfMemory(fmt::format("the host could not allocate {}", format_bytes(bytes)));
  }
  void* start = base;
  std::size_t space = mapped;
  std::align(kHugePageBytes, used, start, space);
  // Only advice: without huge pages the memory works the same, with more TLB misses.
  ::madvise(start, used, MADV_HUGEPAGE);
  return {start, [base, mapped](void* /*start*/) { ::munmap(base, mapped); }};
}

void keep_freed_memory() {
  // Only advice, and given before there are other threads.
  // NOLINTBEGIN(concurrency-mt-unsafe)
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, static_cast<int>(256 * kMiB));
  // NOLINTEND(concurrency-mt-unsafe)
}

void grow_heap_in_large_steps() {
  // Only advice. Setting one of these stops glibc from adapting the others.
  // NOLINTBEGIN(concurrency-mt-unsafe)
  ::mallopt(M_TOP_PAD, static_cast<int>(4 * kMiB));
  ::mallopt(M_MMAP_THRESHOLD, static_cast<int>(16 * kMiB));
  ::mallopt(M_TRIM_THRESHOLD, static_cast<int>(32 * kMiB));
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace gpuscope::os
