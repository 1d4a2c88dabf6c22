// Uses the C++ timer on the pretend driver, and prints what it got as lines of "name value".

#include <gpuscope/gpuscope.hpp>

#include <iostream>
#include <memory>

#include "fakes/traced_cuda.hpp"

namespace {

// Not a std::exception, so that only an unchanged one is caught.
struct Own {
  int number = 0;
};

void two_kernels() {
  pretend_launch("first", 300);
  pretend_launch("second", 700);
}

void show_timing() {
  gpuscope::TimingOptions options{.flops = 1e11, .bytes = 1e10, .peak = "tf32", .samples = 5};
  const gpuscope::Timing timing = gpuscope::measure(two_kernels, options);
  std::cout << "device_ms " << timing.device_ms.value_or(-1) << "\nmedian_ms " << timing.median_ms
            << "\nkernels " << timing.kernels.value_or(-1) << "\nsamples "
            << timing.samples_ms.size() << "\ndevice " << timing.device << "\ntflops "
            << timing.tflops.value_or(-1) << "\nflops_share " << timing.flops_share.value_or(-1)
            << "\npeak " << timing.peak << "\ngbps " << timing.gbps.value_or(-1) << "\nkind "
            << timing.warnings.back().kind << "\nline " << timing << '\n';
  options = {.samples = 12};
  auto only_moves = [owned = std::make_unique<int>(9000)] { pretend_launch("long", *owned); };
  const gpuscope::TimingComparison both = gpuscope::compare(only_moves, two_kernels, options);
  std::cout << "device_ratio " << both.device_ratio.value_or(-1) << "\nno_rate "
            << both.first.tflops.has_value() << '\n';
}

void show_failures() {
  try {
    gpuscope::measure(
        [calls = 0]() mutable {
          two_kernels();
          if (++calls == 12) {
            throw Own{calls};  // NOLINT(bugprone-std-exception-baseclass)
          }
        },
        {.samples = 6});
  } catch (const Own& own) {
    std::cout << "thrown " << own.number << "\nheld " << pretend_held() << '\n';
  }
  try {
    gpuscope::measure(two_kernels, {.samples = 0});
  } catch (const std::invalid_argument& error) {
    std::cout << "invalid " << error.what() << '\n';
  }
  try {
    gpuscope::measure(pretend_fail);
  } catch (const std::runtime_error& error) {
    std::cout << "failed " << error.what() << '\n';
  }
}

}  // namespace

int main() try {
  pretend_start();
  show_timing();
  show_failures();
} catch (...) {
  return 1;
}
