#pragma once

#include <cstdint>
#include <memory>

#include "base/units.hpp"

namespace gpuscope::os {

inline constexpr std::int64_t kHugePageBytes = 2 * kMiB;

// Host memory in whole huge pages, untouched, so that each page lands near the thread that first
// writes it. Throws OutOfMemory.
std::shared_ptr<void> map_pages(std::int64_t bytes);

// Has the heap use freed memory again instead of giving it back. In a virtual machine, faulting
// fresh pages in takes longer than the checks that fill them.
void keep_freed_memory();

// Has the heap grow and shrink in large steps, for work that makes millions of small records.
void grow_heap_in_large_steps();

}  // namespace gpuscope::os
