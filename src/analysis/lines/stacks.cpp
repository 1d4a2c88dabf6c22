#include "analysis/lines/stacks.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "analysis/lines/user_code.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

using trace::Range;
using trace::RangeKind;

constexpr std::uint32_t kNoParent = UINT32_MAX;

}  // namespace

// These are the frameworks' own names for their parts. The user's names say nothing here.
Hint hint_named(std::string_view name, trace::FrameKind kind, std::string_view file,
                std::string_view function) {
  const bool is_in_libc = kind == trace::FrameKind::native && file.starts_with("libc");
  const std::string_view system_call = is_in_libc ? function : name;
  if (contains_any(name, {"DataLoader", "dataloader.py", "IteratorGetNext", "Iterator::"})) {
    return Hint::loading;
  }
  if (contains_any(
          name, {"_compile.compile_inner", "(dynamo_timed)", "convert_frame.py", "autotuner.py",
                 "triton/compiler/", "cupy/cuda/compiler.py", "backend_compile", "Client_Compile",
                 "::Compile", "XlaCompile", "trace_to_jaxpr", "lower_sharding_computation", "nvrtc",
                 "_maybe_define_function", "): _compile_fx_inner", "): autotune_to_one_config"})) {
    return Hint::compiling;
  }
  if (contains_any(name, {"DevicePut", "device_put", "BufferFromHost", "H2D Dispatch",
                          "D2H Dispatch", "TransferToDevice", "EagerCopyToDevice",
                          "CopyCPUTensorToGPU", "aten::pin_memory"})) {
    return Hint::copying;
  }
  if (name.starts_with("MPI_") || name.starts_with("gloo:") || name.starts_with("c10d::") ||
      name.starts_with("nccl:")) {
    return Hint::communicating;
  }
  if (contains_any(name, {"block_until_ready", "try_to_block", "np.asarray(jax.Array)",
                          "BlockHostUntilDone", "::Await", "WaitReady"}) ||
      (kind == trace::FrameKind::source &&
       (function.starts_with("_numpy") || function.starts_with("_value")))) {
    return Hint::waiting;
  }
  if ((function == "get" && (file.ends_with("queue.py") || file.ends_with("/queues.py"))) ||
      (function == "recv" && file.ends_with("multiprocessing/connection.py"))) {
    return Hint::receiving;
  }
  if (contains_any(name, {"function sleep", "time sleep", "nanosleep", "usleep"}) ||
      system_call == "sleep") {
    return Hint::sleeping;
  }
  if (contains_any(name, {"function collect", "gc collect", "Python GC"})) {
    return Hint::collecting;
  }
  if (contains_any(name, {"function print", "builtins print", "method write of", "method flush of",
                          "logging/__init__.py", "torch/serialization.py", "function fsync"}) ||
      system_call == "fwrite" || system_call == "write" || system_call == "fsync") {
    return Hint::writing;
  }
  return Hint::none;
}

Stacks::Stacks(const trace::Timeline& timeline)
    : timeline_(&timeline), threads_(timeline.threads.size()), hints_(2 * timeline.names.size()) {
  if (timeline.recorded) {
    recorded_.emplace(timeline, *timeline.recorded);
  }
  std::vector<std::size_t> frames(threads_.size());
  for (std::uint32_t index = 0; const Range& range : timeline.ranges) {
    std::vector<Entry>& entries = threads_[range.thread];
    std::uint32_t parent =
        entries.empty() ? kNoParent : static_cast<std::uint32_t>(entries.size() - 1);
    while (parent != kNoParent && timeline.ranges[entries[parent].range].end_ns <= range.start_ns) {
      parent = entries[parent].parent;
    }
    entries.push_back({index++, parent});
    frames[range.thread] += range.kind == RangeKind::frame ? 1 : 0;
  }
  for (std::uint32_t thread = 0; thread < frames.size(); ++thread) {
    if (frames[thread] > 0 ||
        (recorded_ && !recorded_->stack_samples(thread, {0, INT64_MAX}).empty())) {
      python_threads_.push_back(thread);
    }
  }
  std::ranges::stable_sort(python_threads_, std::greater{},
                           [&](std::uint32_t thread) { return frames[thread]; });
}

std::vector<const Range*> Stacks::at(std::uint32_t thread, trace::Ns time_ns) const {
  std::vector<const Range*> stack = ranges_at(thread, time_ns);
  if (recorded_) {
    recorded_->append_frames(recorded_->look(thread, time_ns).stack, stack);
  }
  return stack;
}

bool Stacks::is_asleep(std::uint32_t thread, trace::Ns time_ns) const {
  if (!recorded_ || !timeline_->recorded) {
    return false;
  }
  const trace::Ns period_ns = timeline_->recorded->sample_period_ns;
  return std::ranges::none_of(
      recorded_->stack_samples(thread, {time_ns - 2 * period_ns, time_ns + 2 * period_ns}),
      &trace::StackSample::is_running);
}

std::vector<const Range*> Stacks::ranges_at(std::uint32_t thread, trace::Ns time_ns) const {
  const std::vector<Entry>& entries = threads_[thread];
  const auto start_of = [&](const Entry& entry) { return timeline_->ranges[entry.range].start_ns; };
  // Most looks come just after the last one, and a search of all would miss the cache at each step.
  constexpr std::ptrdiff_t kNearEntries = 32;
  // Only a guess, so threads of a capture may share one.
  thread_local std::array<std::ptrdiff_t, 16> last_looks{};
  std::ptrdiff_t& last_look = last_looks.at(thread % last_looks.size());
  auto low = entries.begin() + std::min(last_look, std::ssize(entries));
  auto high = low + std::min(kNearEntries, entries.end() - low);
  if ((low != entries.begin() && start_of(low[-1]) > time_ns) ||
      (high != entries.end() && start_of(*high) <= time_ns)) {
    low = entries.begin();
    high = entries.end();
  }
  const auto later = std::ranges::upper_bound(low, high, time_ns, {}, start_of);
  last_look = later - entries.begin();
  std::vector<const Range*> stack;
  // Ranges that never close would make each look as long as the capture.
  constexpr int kDeepest = 2000;
  constexpr std::size_t kUsualDepth = 8;
  std::uint32_t entry = later == entries.begin()
                            ? kNoParent
                            : static_cast<std::uint32_t>(later - entries.begin() - 1);
  for (int depth = 0; entry != kNoParent && depth < kDeepest;
       entry = entries[entry].parent, ++depth) {
    if (const Range& range = timeline_->ranges[entries[entry].range]; range.end_ns > time_ns) {
      stack.reserve(kUsualDepth);
      stack.push_back(&range);
    }
  }
  std::ranges::reverse(stack);
  return stack;
}

Stacks::Weighted Stacks::weighted_user_stack_at(std::uint32_t thread, trace::Ns time_ns) const {
  if (recorded_) {
    std::vector<const Range*> stack = ranges_at(thread, time_ns);
    const RecordedLines::Sighting sighting = recorded_->look_for_user(thread, time_ns);
    recorded_->append_frames(sighting.stack, stack);
    return {std::move(stack), sighting.weight};
  }
  std::vector<const Range*> own = at(thread, time_ns);
  const bool has_frames =
      std::ranges::any_of(own, [](const Range* range) { return range->kind == RangeKind::frame; });
  if (has_frames || python_threads_.empty() || python_threads_.front() == thread) {
    return {std::move(own)};
  }
  std::vector<const Range*> stack = at(python_threads_.front(), time_ns);
  stack.insert(stack.end(), own.begin(), own.end());
  return {std::move(stack)};
}

Hint Stacks::hint_of(const Range& range) const {
  if (range.kind == RangeKind::overhead) {
    // CUPTI files the driver's compiling and loading under overhead as well.
    return contains_any(timeline_->names[range.name], {"Loading", "Compiler", "JIT"})
               ? Hint::compiling
               : Hint::profiling;
  }
  std::atomic<std::uint8_t>& known =
      hints_[2 * std::size_t{range.name} + (range.frame() != 0 ? 1 : 0)];
  if (const std::uint8_t hint = known.load(std::memory_order_relaxed); hint != 0) {
    return static_cast<Hint>(hint - 1);
  }
  const trace::Names& names = timeline_->names;
  const trace::Frame& frame = timeline_->frames[range.frame()];
  const Hint hint =
      hint_named(names[range.name], frame.kind, names[frame.file], names[frame.function]);
  known.store(static_cast<std::uint8_t>(hint) + 1, std::memory_order_relaxed);
  return hint;
}

Hint Stacks::hint_of(const std::vector<const Range*>& stack) const {
  const auto hinting = std::ranges::find_if(
      stack, [&](const Range* range) { return hint_of(*range) != Hint::none; });
  return hinting == stack.end() ? Hint::none : hint_of(**hinting);
}

trace::FrameId Stacks::innermost_frame(const std::vector<const Range*>& stack) const {
  for (const Range* range : stack | std::views::reverse) {
    // Older traces state an operator's stack, and have no frames as ranges.
    if (const trace::FrameId frame =
            std::max(range->frame(), timeline_->operators[range->op()].stack)) {
      return frame;
    }
  }
  return 0;
}

std::optional<Where> Stacks::where_in(const std::vector<const Range*>& stack) const {
  const bool has_folders = timeline_->profiler != trace::Profiler::xla;
  std::optional<Where> innermost;
  for (const Range* range : stack) {
    if (std::optional<Where> stated =
            user_line_in(*timeline_, timeline_->operators[range->op()].stack)) {
      return stated;
    }
    std::optional<Where> frame = where_of(*timeline_, range->frame());
    if (frame && is_user_file(frame->file, has_folders)) {
      innermost = std::move(frame);
      innermost->line_starts_function = !recorded_ && innermost->function != "<module>";
    } else if (innermost && !has_folders && (frame || range->kind == RangeKind::operation) &&
               !(frame && frame->file == "contextlib.py")) {
      // A bare file name cannot tell the framework's deeper files from the user's.
      break;
    }
  }
  return innermost;
}

}  // namespace gpuscope::analysis
