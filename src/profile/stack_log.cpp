#include "profile/stack_log.hpp"

#include "os/other_process.hpp"
#include "recording/settings.hpp"
#include "stacks/symbols.hpp"

namespace gpuscope::profile {

std::int64_t StackLog::stack_id(const std::vector<std::uint32_t>& frames, BuiltIns& built_ins,
                                recording::Writer& writer) const {
  if (frames.empty()) {
    return 0;
  }
  const std::vector<std::string>& names = sampler_.frame_names();
  std::uint64_t hash = 1;
  for (const std::uint32_t frame : frames) {
    hash = recording::hash_of(names[frame], hash);
  }
  return writer.id_of(hash, [&](std::int64_t id) {
    std::vector<std::int64_t> numbers{id};
    if (const std::optional<std::string> built_in = built_ins.called_at(names[frames.front()])) {
      numbers.push_back(writer.name(*built_in));
    }
    for (const std::uint32_t frame : frames) {
      numbers.push_back(writer.name(names[frame]));
    }
    writer.add(recording::Kind::stack, numbers);
  });
}

// It takes two lively threads to contend for Python's lock, and most programs have one.
void StackLog::note_locked_threads(std::int64_t now_ns, recording::Writer& writer) {
  constexpr std::int64_t kLivelyNs = 1'000'000'000;
  constexpr std::size_t kMostThreads = 16;
  std::erase_if(moved_ns_, [&](const auto& entry) { return now_ns - entry.second > kLivelyNs; });
  if (moved_ns_.size() < 2 || moved_ns_.size() > kMostThreads) {
    return;
  }
  std::vector<std::int64_t> numbers{process_};
  for (const auto& [thread, moved_ns] : moved_ns_) {
    if (os::waits_for_a_lock(process_, thread)) {
      numbers.push_back(thread);
    }
  }
  if (numbers.size() > 1) {
    writer.add(recording::Kind::locked, numbers);
  }
}

void StackLog::sample(std::int64_t origin_ns, bool uses_cuda, BuiltIns& built_ins,
                      recording::Writer& writer) {
  if (uses_cuda && !has_debug_information_) {
    has_debug_information_ = stacks::has_debug_information(process_);
  }
  const std::int64_t start_ns = recording::wall_clock_ns();
  const std::vector<stacks::ThreadStack> threads =
      sampler_.sample(has_debug_information_.value_or(false));
  std::vector<std::int64_t> numbers{
      start_ns - origin_ns + (recording::wall_clock_ns() - start_ns) / 2, process_};
  std::map<int, std::int64_t> stacks;
  for (const auto& [thread, stack] : last_stacks_) {
    if (stack != 0) {
      stacks[thread] = 0;
    }
  }
  for (const stacks::ThreadStack& one : threads) {
    stacks[one.thread] = stack_id(one.frames, built_ins, writer);
  }
  for (const auto& [thread, stack] : stacks) {
    if (stack != last_stacks_[thread]) {
      numbers.insert(numbers.end(), {thread, stack});
      moved_ns_[thread] = start_ns;
    }
  }
  if (!stacks.empty()) {
    writer.add(recording::Kind::sample, numbers);
    if (uses_cuda && sampler_.is_python()) {
      note_locked_threads(start_ns, writer);
    }
  }
  last_stacks_ = std::move(stacks);
}

}  // namespace gpuscope::profile
