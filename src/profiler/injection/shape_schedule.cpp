#include "profiler/injection/shape_schedule.hpp"

#include <algorithm>
#include <utility>

#include "profiler/format/format.hpp"

namespace gpuscope::injection {
namespace {

// These bound a window's memory, and the pause in which it is written.
constexpr std::int64_t kLongestWindowNs = 4'000'000'000;
constexpr std::int64_t kMostWindowLaunches = 20'000;
// A loop within the step repeats too, so the rest of the step gets time to show itself.
constexpr std::int64_t kQuietNs = 100'000'000;

}  // namespace

ShapeSchedule::Entries ShapeSchedule::look_up(const Launch& launch) {
  using recording::mixed;
  constexpr std::size_t kMostEntries = 200'000;
  if (seen_.size() >= kMostEntries) {
    std::erase_if(seen_, [](const auto& entry) { return !entry.second.is_covered; });
  }
  const std::uint64_t key =
      mixed(mixed(1, std::exchange(last_function_, launch.function)), launch.function);
  const Entries entries{&seen_[key], &seen_[mixed(key, launch.blocks + 1)]};
  constexpr double kLaunchesRemembered = 32;
  new_share_ += ((entries.kernel->is_covered ? 0 : 1) - new_share_) / kLaunchesRemembered;
  return entries;
}

bool ShapeSchedule::wants_window(const Launch& launch) {
  first_ns_ = first_ns_ < 0 ? launch.at_ns : first_ns_;
  has_moved_on_ = has_moved_on_ || (launch.stack != 0 && launch.stack != last_stack_);
  const auto [kernel, sized] = look_up(launch);
  if (sized->is_covered) {
    ++known_since_;
    return false;
  }
  const std::int64_t last_ns = std::exchange(sized->last_ns, launch.at_ns);
  period_ns_ = sized->count++ > 0 ? launch.at_ns - last_ns : 0;
  new_repeats_ += !kernel->is_covered && kernel->count++ > 0 ? 1 : 0;
  // Another loop gets its window at any cost, but has to run twice as long for it as the last.
  const bool is_new_loop = new_share_ >= 0.5 && new_repeats_ >> std::min(windows_, 40) >= 2;
  // Other sizes of the same kernels, or a few kernels more, may take a hundredth of the time.
  constexpr std::int64_t kFirstAllowanceNs = 300'000'000;
  const bool can_afford = cost_ns_ <= kFirstAllowanceNs + (launch.at_ns - first_ns_) / 100;
  return has_moved_on_ && (is_new_loop || (sized->count >= 3 && can_afford));
}

void ShapeSchedule::open(std::int64_t now_ns) {
  ++windows_;
  stacks_.clear();
  opened_ns_ = news_ns_ = last_kernel_ns_ = now_ns;
  graphs_since_kernel_ = 0;
  launches_ = launches_to_news_ = new_repeats_ = known_since_ = last_stack_ = news_stack_ = 0;
  has_moved_on_ = false;
}

// A replay has no operators to show.
bool ShapeSchedule::only_replays_graphs(const Launch& graph) {
  return ++graphs_since_kernel_ >= 3 && graph.at_ns - last_kernel_ns_ >= kQuietNs;
}

bool ShapeSchedule::is_complete_with(const Launch& launch) {
  if (launch.function == 0) {
    // A copy has an operator too, but tells nothing of where the program is.
    return launch.is_graph && only_replays_graphs(launch);
  }
  last_kernel_ns_ = launch.at_ns;
  graphs_since_kernel_ = 0;
  const auto [kernel, sized] = look_up(launch);
  kernel->is_covered = sized->is_covered = true;
  ++launches_;
  const bool is_same_call =
      launch.stack != 0 && std::exchange(last_stack_, launch.stack) == launch.stack;
  if (launch.stack != 0 && stacks_.insert(launch.stack).second) {
    news_ns_ = launch.at_ns;
    launches_to_news_ = launches_;
    news_stack_ = launch.stack;
    has_gone_backward_ = false;
  }
  has_gone_backward_ = has_gone_backward_ || launch.stack == 0;
  // A backward pass has no stacks, an autotuner has one with ever new kernels, and one operator may
  // launch thousands.
  constexpr std::int64_t kLongestCallNs = 400'000'000;
  const bool may_hide_news = (launch.stack == 0 && !stacks_.empty()) || new_share_ >= 0.25 ||
                             (is_same_call && launch.at_ns - news_ns_ < kLongestCallNs);
  constexpr std::int64_t kQuietLaunches = 4000;
  const std::int64_t since = launches_ - launches_to_news_;
  const bool is_quiet =
      since >= kQuietLaunches || launch.at_ns - news_ns_ >= std::max(kQuietNs, 3 * period_ns_ / 2);
  // Twice round, as a backward pass needs the forward pass before it.
  return launches_ >= kMostWindowLaunches || has_come_round(launch) ||
         (!may_hide_news && is_quiet && since >= launches_to_news_);
}

// A line that recurs after a backward pass has ended a whole step, and no loop within one. A short
// window goes on all the same, for what happens every few steps; so does one that such work asked
// for.
bool ShapeSchedule::has_come_round(const Launch& launch) const {
  constexpr std::int64_t kCheapLaunches = 1500;
  return has_gone_backward_ && launch.stack != 0 && launch.stack == news_stack_ &&
         launches_ >= kCheapLaunches &&
         (windows_ == 1 || launch.at_ns - opened_ns_ >= 3 * period_ns_ / 2);
}

bool ShapeSchedule::is_overdue(std::int64_t now_ns) const {
  return now_ns - opened_ns_ >= kLongestWindowNs;
}

}  // namespace gpuscope::injection
