#include "analysis/trace/early_launches.hpp"

#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "analysis/trace/order.hpp"

namespace gpuscope::trace {
namespace {

struct Stream {
  Ns last_end_ns = std::numeric_limits<Ns>::min();
  std::vector<std::pair<Activity*, Ns>> early;  // With the end of the kernel before each.
  std::size_t overtaking = 0;

  void add(Activity& kernel) {
    if (kernel.end_ns <= last_end_ns) {
      ++overtaking;
      return;
    }
    if (kernel.start_ns < last_end_ns) {
      early.emplace_back(&kernel, last_end_ns);
    }
    last_end_ns = kernel.end_ns;
  }

  // A kernel that waits cannot end first. Where some do, the capture has given one stream's number
  // to kernels that really ran side by side, such as the branches of a graph.
  bool is_in_order() const { return 100 * overtaking <= early.size(); }
};

}  // namespace

void trim_early_launches(Timeline& timeline) {
  std::map<std::pair<int, std::int64_t>, Stream> streams;
  for (Activity& activity : timeline.activities) {
    if (activity.work == Work::kernel && activity.summed_launches == 0) {
      streams[{activity.device, activity.stream}].add(activity);
    }
  }
  bool has_trimmed = false;
  for (const auto& [id, stream] : streams) {
    if (stream.is_in_order()) {
      for (const auto& [kernel, ready_ns] : stream.early) {
        kernel->start_ns = ready_ns;
        has_trimmed = true;
      }
    }
  }
  if (has_trimmed) {
    sort_records(timeline);
  }
}

}  // namespace gpuscope::trace
