// The functions of libgpuscope-timer.

#include <algorithm>

#include "gpuscope/abi.hpp"
#include "support/errors.hpp"
#include "timeit/timeit.hpp"

namespace gpuscope::abi {
namespace {

// The program holds its own exception meanwhile.
struct CallFailed : std::exception {};

class ForeignSubject final : public timeit::Subject {
 public:
  explicit ForeignSubject(const Callable& callable) : callable_(callable) {}

  void call() override {
    if (!callable_.call(callable_.context)) {
      throw CallFailed();
    }
  }

 private:
  Callable callable_;
};

timeit::Options options_of(const Options& raw) {
  if (raw.version > kVersion) {
    throw Error("this program was built for a newer libgpuscope-timer; update gpuscope");
  }
  const auto given = [](double number) {
    return number == kAbsent ? std::nullopt : std::optional(number);
  };
  timeit::Options options{.flops = given(raw.flops),
                          .bytes = given(raw.bytes),
                          .peak = raw.peak,
                          .cold = raw.cold,
                          .seconds = given(raw.seconds)};
  if (given(raw.samples)) {
    options.samples = static_cast<std::int64_t>(std::min(raw.samples, 0x1p62));
  }
  return options;
}

// Points into the timing that it is made from.
class TimingView {
 public:
  explicit TimingView(const timeit::Timing& timing) : timing_(&timing) {
    for (const timeit::Warning& warning : timing.warnings) {
      kinds_.push_back(warning.kind.c_str());
      texts_.push_back(warning.text.c_str());
    }
  }

  Timing raw() const {
    const timeit::Timing& from = *timing_;
    return {.median_ms = from.median_ms,
            .device_ms = from.device_ms.value_or(kAbsent),
            .dispatch_ms = from.dispatch_ms,
            .mean_ms = from.mean_ms,
            .p95_ms = from.p95_ms,
            .spread = from.spread,
            .ci_low_ms = from.ci_low_ms,
            .ci_high_ms = from.ci_high_ms,
            .first_ms = from.first_ms,
            .kernels = from.kernels ? static_cast<double>(*from.kernels) : kAbsent,
            .tflops = from.rates.tflops.value_or(kAbsent),
            .gbps = from.rates.gbps.value_or(kAbsent),
            .flops_share = from.rates.flops_share.value_or(kAbsent),
            .bytes_share = from.rates.bytes_share.value_or(kAbsent),
            .peak = from.rates.peak.c_str(),
            .device = from.device.c_str(),
            .line = from.line.c_str(),
            .samples_ms = from.samples_ms.data(),
            .sample_count = from.samples_ms.size(),
            .warning_kinds = kinds_.data(),
            .warning_texts = texts_.data(),
            .warning_count = kinds_.size()};
  }

 private:
  const timeit::Timing* timing_;
  std::vector<const char*> kinds_;
  std::vector<const char*> texts_;
};

void report_failures(const auto& receiver, const auto& action) noexcept {
  try {
    action();
  } catch (const CallFailed&) {
    return;
  } catch (const UsageError& error) {
    receiver.fail(receiver.context, error.what(), true);
  } catch (const std::exception& error) {
    receiver.fail(receiver.context, error.what(), false);
  }
}

}  // namespace

void gpuscope_measure(const Callable* callable, const Options* options,
                      const Receiver<Timing>* receiver) noexcept {
  report_failures(*receiver, [&] {
    ForeignSubject subject(*callable);
    const timeit::Timing timing = timeit::time_call(subject, options_of(*options));
    const TimingView view(timing);
    const Timing raw = view.raw();
    receiver->succeed(receiver->context, &raw);
  });
}

void gpuscope_compare(const Callable* first, const Callable* second, const Options* options,
                      const Receiver<Comparison>* receiver) noexcept {
  report_failures(*receiver, [&] {
    ForeignSubject one(*first);
    ForeignSubject other(*second);
    const timeit::Comparison comparison = timeit::compare_calls(one, other, options_of(*options));
    const TimingView first_view(comparison.first);
    const TimingView second_view(comparison.second);
    const Timing first_raw = first_view.raw();
    const Timing second_raw = second_view.raw();
    const Comparison raw{.first = &first_raw,
                         .second = &second_raw,
                         .ratio = comparison.ratio,
                         .ci_low = comparison.ci_low,
                         .ci_high = comparison.ci_high,
                         .device_ratio = comparison.device_ratio.value_or(kAbsent),
                         .line = comparison.line.c_str(),
                         .distinguishable = comparison.distinguishable};
    receiver->succeed(receiver->context, &raw);
  });
}

}  // namespace gpuscope::abi
