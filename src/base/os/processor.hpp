#pragma once

#include <cstddef>

// What differs between Linux on x86-64 and on aarch64.
namespace gpuscope::os {

#ifdef __x86_64__
inline constexpr bool kCanStopThreads = true;
// A pthread_t is the address of glibc's record of the thread, which holds the kernel's id here.
inline constexpr std::size_t kKernelIdInPthread = 0x2D0;
#else
// The kernel has settled on EINTR before a tracer can step in, so the program would notice a stop.
inline constexpr bool kCanStopThreads = false;
inline constexpr std::size_t kKernelIdInPthread = 0xD0;
#endif

}  // namespace gpuscope::os
