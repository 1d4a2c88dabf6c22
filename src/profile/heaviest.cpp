#include "profile/heaviest.hpp"

#include <algorithm>
#include <set>

#include "diagnose/kernel_kinds.hpp"
#include "profile/kernel_pattern.hpp"

namespace gpuscope::profile {

std::vector<CountedKernel> heaviest_kernels(const trace::Trace& trace,
                                            const diagnose::Outcome& outcome) {
  constexpr std::size_t kMostKernels = 5;
  constexpr double kLeastShare = 0.02;
  // Each skipped launch is slow under Nsight Compute, and a few get past the first step's quirks.
  constexpr std::int64_t kMostSkipped = 20;
  const diagnose::Diagnosis& diagnosis = outcome.diagnosis;
  std::vector<CountedKernel> chosen;
  for (const diagnose::Kernel& kernel : diagnosis.kernels) {
    // A collective that is replayed alone waits for the other ranks for ever.
    if (!diagnosis.steady || chosen.size() == kMostKernels || kernel.share < kLeastShare ||
        kernel.outside_loop == true ||
        diagnose::kind_of_kernel(kernel.name).family == diagnose::Family::collective) {
      continue;
    }
    const trace::Timeline& timeline = trace.timelines[outcome.timeline];
    std::set<trace::NameId> launched;
    for (const trace::Activity& activity : timeline.activities) {
      launched.insert(activity.name);
    }
    const std::int64_t before_steady =
        std::ranges::count_if(timeline.activities, [&](const trace::Activity& activity) {
          return trace::seconds(activity.end_ns) <= diagnosis.steady->from_s &&
                 timeline.names[activity.name] == kernel.name;
        });
    const std::string function = function_of(kernel.name);
    const bool shares_function = std::ranges::any_of(launched, [&](trace::NameId other) {
      return timeline.names[other] != kernel.name && function_of(timeline.names[other]) == function;
    });
    chosen.push_back(
        {kernel.name, std::min({before_steady, kernel.calls - 1, kMostSkipped}), shares_function});
  }
  return chosen;
}

}  // namespace gpuscope::profile
