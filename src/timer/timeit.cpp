#include "timer/timeit.hpp"

#include <fmt/format.h>
#include <pthread.h>

#include <chrono>
#include <cmath>
#include <memory>
#include <mutex>

#include "base/errors.hpp"
#include "base/on_exit.hpp"
#include "gpu/cupti/cupti_users.hpp"
#include "timer/judgement.hpp"
#include "timer/procedure.hpp"
#include "timer/rates.hpp"

namespace gpuscope::timer {
namespace {

Options checked(Options options) {
  for (const auto& [name, value] : {std::pair{"flops", options.flops},
                                    {"bytes", options.bytes},
                                    {"seconds", options.seconds}}) {
    if (value && (!std::isfinite(*value) || *value <= 0)) {
      throw UsageError(fmt::format("{} must be a number above 0, not {}", name, *value));
    }
  }
  if (options.samples && *options.samples < 1) {
    throw UsageError(fmt::format("samples must be 1 or more, not {}", *options.samples));
  }
  if (options.samples && options.seconds) {
    throw UsageError("seconds and samples both say when to stop; give only one");
  }
  options.peak = options.peak.empty() ? "" : checked_dtype(options.peak);
  // Whatever holds CUPTI may then be at work, and displacing it would end its trace.
  if (options.other_profiler == OtherProfiler::finished && gpu::has_cupti_user_besides_pytorch()) {
    options.other_profiler = OtherProfiler::unknown;
  }
  return options;
}

// Two measurements at once would each wait for the other's work, and count it.
std::vector<Evidence> gather_alone(const std::vector<Subject*>& subjects, const Options& options) {
  static std::timed_mutex one_at_a_time;
  thread_local bool is_measuring = false;
  // A forked child has none of its parent's measurements.
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] {
    std::construct_at(&one_at_a_time);
    is_measuring = false;
  });
  if (is_measuring) {
    throw UsageError("a call that is being timed cannot time another; time the inner one alone");
  }
  is_measuring = true;
  const OnExit done([] { is_measuring = false; });
  std::unique_lock lock(one_at_a_time, std::defer_lock);
  for (bool has_turn = lock.try_lock(); !has_turn;) {
    subjects.front()->block([&] { has_turn = lock.try_lock_for(std::chrono::milliseconds(100)); });
    subjects.front()->finish();  // Where a signal gets its chance.
  }
  return gather(subjects, options);
}

}  // namespace

Timing time_call(Subject& subject, const Options& options) {
  const Options valid = checked(options);
  return judge(gather_alone({&subject}, valid).front(), valid);
}

Comparison compare_calls(Subject& first, Subject& second, const Options& options) {
  const Options valid = checked(options);
  if (valid.samples && *valid.samples < kFewestPairs) {
    throw UsageError(fmt::format("a comparison needs {} samples or more for its interval, not {}",
                                 kFewestPairs, *valid.samples));
  }
  const std::vector<Evidence> both = gather_alone({&first, &second}, valid);
  return judge(both[0], both[1], valid);
}

}  // namespace gpuscope::timer
