#include "profiler/stacks/python_sampler.hpp"

#include <algorithm>
#include <ranges>

#include "base/os/other_process.hpp"
#include "base/os/processor.hpp"
#include "profiler/stacks/own/depth.hpp"

namespace gpuscope::stacks {

PythonSampler::PythonSampler(int pid, const PythonLayout& layout)
    : pid_(pid),
      layout_(layout),
      threads_(pid, layout),
      memory_(pid),
      paths_(os::process_folder(pid)) {}

// Generated code comes and goes, and its successor usually gets the same address.
void PythonSampler::forget_replaced_codes(const std::vector<PythonThread*>& threads) {
  std::vector<Address> known;
  Footprint expected;
  for (const PythonThread* thread : threads) {
    // kernel_id() comes next, and this saves it a call.
    if (const Address id = thread->id + os::kKernelIdInPthread; layout_.thread.id_is_pthread) {
      expected.push_back({id, id + sizeof(int)});
    }
    for (const Call& call : thread->calls) {
      const auto entry = codes_.find(call.code);
      if (entry != codes_.end() &&
          std::exchange(entry->second.checked_in_sample, samples_) != samples_) {
        known.push_back(call.code);
        const Footprint& footprint = entry->second.footprint;
        expected.insert(expected.end(), footprint.begin(), footprint.end());
      }
    }
  }
  memory_.take(expected);
  for (const Address code : known) {
    const std::uint64_t now = fingerprint(memory_, layout_, code);
    if (memory_.has_failed() || now != codes_.at(code).fingerprint) {
      codes_.erase(code);
    }
  }
}

std::optional<PythonSampler::KnownCode> PythonSampler::read_known_code(Address address) {
  memory_.take({});
  if (!is_code(memory_, layout_, address)) {
    return std::nullopt;
  }
  KnownCode known{.fingerprint = fingerprint(memory_, layout_, address),
                  .footprint = memory_.footprint(),
                  .read_in_sample = samples_};
  known.code = read_code(memory_, layout_, address);
  if (memory_.has_failed()) {
    return std::nullopt;
  }
  memory_.take(known.footprint);
  if (fingerprint(memory_, layout_, address) != known.fingerprint) {
    return std::nullopt;
  }
  known.code.file = paths_.absolute(known.code.file);
  return known;
}

void PythonSampler::read_new_codes(PythonThread& thread) {
  bool has_new = false;
  for (auto call = thread.calls.begin(); call != thread.calls.end(); ++call) {
    if (!codes_.contains(call->code)) {
      std::optional<KnownCode> known = read_known_code(call->code);
      if (!known) {
        thread.calls.erase(call, thread.calls.end());
        break;
      }
      codes_.emplace(call->code, std::move(*known));
    }
    has_new = has_new || codes_.at(call->code).read_in_sample == samples_;
  }
  if (!has_new) {
    return;
  }
  // Only a frame that is still there has kept its code from being freed while that was read.
  const std::vector<Call> before = thread.calls;
  threads_.confirm(thread);
  for (std::size_t i = thread.calls.size(); i < before.size(); ++i) {
    const auto entry = codes_.find(before[i].code);
    if (entry != codes_.end() && entry->second.read_in_sample == samples_ &&
        std::ranges::count(thread.calls, before[i].code, &Call::code) == 0) {
      codes_.erase(entry);
    }
  }
}

std::optional<std::uint32_t> PythonSampler::frame_of(const Call& call, FrameNames& names) {
  KnownCode& known = codes_.at(call.code);
  if (const auto entry = known.frames.find(call.instruction); entry != known.frames.end()) {
    return entry->second;
  }
  const std::int64_t index = instruction_index(memory_, layout_, call.code, call.instruction);
  if (memory_.has_failed()) {
    return std::nullopt;
  }
  std::optional<std::uint32_t>& frame = known.frames[call.instruction];
  if (const std::optional<int> line = known.code.line_at(layout_, index)) {
    frame = names.index_of(frame_text(known.code.file, *line, known.code.name));
  }
  return frame;
}

std::optional<int> PythonSampler::kernel_id(const PythonThread& thread) {
  if (!layout_.thread.id_is_pthread) {
    return static_cast<int>(thread.id);
  }
  const int id = peek<int>(memory_, thread.id + os::kKernelIdInPthread);
  if (memory_.has_failed() || id <= 0) {
    return std::nullopt;
  }
  // Another C library would have something else there.
  if (int& checked = kernel_ids_[thread.id]; checked != id) {
    if (!os::thread_state(pid_, id)) {
      return std::nullopt;
    }
    checked = id;
  }
  return id;
}

std::vector<ThreadStack> PythonSampler::sample(FrameNames& names) {
  constexpr std::size_t kMostCodes = 50'000;
  if (codes_.size() > kMostCodes) {
    codes_.clear();
  }
  ++samples_;
  const std::vector<PythonThread*> threads = threads_.read();
  forget_replaced_codes(threads);
  std::vector<ThreadStack> stacks;
  for (PythonThread* thread : threads) {
    const std::optional<int> id = kernel_id(*thread);
    // A thread has a state in each interpreter that it has entered.
    if (!id || std::ranges::count(stacks, *id, &ThreadStack::thread) > 0) {
      continue;
    }
    read_new_codes(*thread);
    ThreadStack stack{.thread = *id};
    for (const Call& call : std::views::reverse(thread->calls)) {
      if (const std::optional<std::uint32_t> frame = frame_of(call, names)) {
        stack.frames.push_back(*frame);
      }
    }
    keep_both_ends(stack.frames);
    if (!stack.frames.empty()) {
      stacks.push_back(std::move(stack));
    }
  }
  return stacks;
}

}  // namespace gpuscope::stacks
