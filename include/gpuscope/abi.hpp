#pragma once

#include <cstddef>

// What crosses into libgpuscope-timer. Use <gpuscope/gpuscope.hpp>, which wraps it. The library has
// a C++ runtime of its own, so that it suits any compiler: no exception and no std:: type crosses.
// Later versions only add fields at the ends, and raise kVersion.
namespace gpuscope::abi {

inline constexpr int kVersion = 1;

// For a number that is not there. NaN would not survive a program built with -ffast-math.
inline constexpr double kAbsent = -0x1p1000;

struct Callable {
  void* context;
  bool (*call)(void* context);  // False ends the measurement.
};

struct Options {
  int version;  // kVersion, as the program was built.
  double flops;
  double bytes;
  double seconds;
  double samples;
  const char* peak;
  bool cold;
};

struct Timing {
  double median_ms;
  double device_ms;
  double dispatch_ms;
  double mean_ms;
  double p95_ms;
  double spread;
  double ci_low_ms;
  double ci_high_ms;
  double first_ms;
  double kernels;
  double tflops;
  double gbps;
  double flops_share;
  double bytes_share;
  const char* peak;
  const char* device;
  const char* line;
  const double* samples_ms;
  std::size_t sample_count;
  const char* const* warning_kinds;
  const char* const* warning_texts;
  std::size_t warning_count;
};

struct Comparison {
  const Timing* first;
  const Timing* second;
  double ratio;
  double ci_low;
  double ci_high;
  double device_ratio;
  const char* line;
  bool distinguishable;
};

// One of these is called once, unless the callable has ended the measurement. What they are given
// lasts until they return.
template <class Result>
struct Receiver {
  void* context;
  void (*succeed)(void* context, const Result* result);
  void (*fail)(void* context, const char* message, bool is_usage);
};

extern "C" {
void gpuscope_measure(const Callable* callable, const Options* options,
                      const Receiver<Timing>* receiver) noexcept;
void gpuscope_compare(const Callable* first, const Callable* second, const Options* options,
                      const Receiver<Comparison>* receiver) noexcept;
}

}  // namespace gpuscope::abi
