#include "profiler/stacks/sampler.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <exception>
#include <system_error>

#include "base/os/clock.hpp"
#include "base/os/other_process.hpp"
#include "base/os/processor.hpp"
#include "profiler/stacks/find_python.hpp"
#include "profiler/stacks/native_sampler.hpp"
#include "profiler/stacks/python_sampler.hpp"

namespace gpuscope::stacks {
namespace {

std::string refusal_sentence(std::string_view action, int error) {
  const int scope = os::ptrace_scope().value_or(0);
  const std::string remedy =
      scope > 1 ? fmt::format("kernel.yama.ptrace_scope is {}, so ask for 1{}", scope,
                              scope == 2 ? ", or run with CAP_SYS_PTRACE" : "")
                : "in a container add --cap-add SYS_PTRACE, and run the program as the same user, "
                  "without setuid or a debugger";
  return fmt::format("the system refuses to let gpuscope {} ({}): {}", action,
                     std::generic_category().message(error), remedy);
}

}  // namespace

class ProcessSampler::State {
 public:
  explicit State(int pid) : pid_(pid) {}

  std::vector<ThreadStack> sample(bool may_stop_native_threads) {
    if (!is_same_program() && !start_over()) {
      return {};
    }
    if (!python_ && os::monotonic_s() >= next_search_s_) {
      search_for_python();
    }
    std::vector<ThreadStack> stacks;
    if (python_) {
      stacks = python_->sample(names_);
    } else if (!is_python_ && may_stop_native_threads) {
      stacks = sample_native();
    }
    // What was read across an exec belongs to neither program.
    if (!stacks.empty() && !is_same_program()) {
      stacks.clear();
    }
    return stacks;
  }

  void give_up_sample(const std::exception& error) {
    mark_.reset();
    trouble_ = fmt::format("reading the program's stacks failed ({})", error.what());
  }

  const std::vector<std::string>& frame_names() const { return names_.all(); }
  bool is_python() const { return is_python_; }
  const std::optional<std::string>& trouble() const { return trouble_; }

 private:
  // Tells one program from the next in a process: the kernel draws these bytes anew at each exec.
  struct ProgramMark {
    Address address = 0;
    std::array<std::byte, 16> bytes{};

    bool operator==(const ProgramMark&) const = default;
  };

  std::optional<ProgramMark> read_mark(Address address) const {
    ProgramMark mark{address};
    const os::MemoryPiece piece{address, mark.bytes.data(), mark.bytes.size()};
    return os::read_memory(pid_, {&piece, 1}) == 1 ? std::optional(mark) : std::nullopt;
  }

  bool is_same_program() const { return mark_ && read_mark(mark_->address) == mark_; }

  // False if there is no program to read. What is known of the last one then stands.
  bool start_over() {
    python_.reset();
    native_.reset();
    mark_ = read_mark(os::address_of_random_bytes(pid_));
    if (!mark_) {
      if (const std::optional<int> error = os::refusal_to_read(pid_)) {
        trouble_ = refusal_sentence("read the program's stacks", *error);
      }
      return false;
    }
    started_s_ = next_search_s_ = os::monotonic_s();
    is_python_ = false;
    trouble_.reset();
    return true;
  }

  // A program may load libpython at any time, but most do as they start.
  void search_for_python() {
    const PythonSearch search = find_python(pid_);
    const double now_s = os::monotonic_s();
    next_search_s_ = now_s + std::min((now_s - started_s_) / 4, 1.0);
    if (!search.is_python || !is_same_program()) {
      return;
    }
    is_python_ = true;
    native_.reset();
    trouble_.reset();
    if (search.build && search.build->layout) {
      python_.emplace(pid_, *search.build->layout);
    } else if (search.build) {
      trouble_ =
          fmt::format("the stacks of {} cannot be read: use a release of CPython 3.9 to 3.15",
                      search.build->name);
    }
  }

  std::vector<ThreadStack> sample_native() {
    if (!os::kCanStopThreads) {
      trouble_ = "the stacks of native programs can be sampled only on x86-64";
      return {};
    }
    if (!native_) {
      native_.emplace(pid_);
    }
    std::vector<ThreadStack> stacks = native_->sample(names_);
    if (const std::optional<int> error = native_->refusal()) {
      trouble_ = refusal_sentence("look at the program's running threads", *error);
    } else if (!native_->sees_threads() && is_same_program()) {
      trouble_ =
          "this system has no /proc/PID/task/TID/syscall, without which a native program's threads "
          "cannot be sampled safely: run it outside the sandbox";
    } else {
      trouble_.reset();
    }
    return stacks;
  }

  int pid_;
  FrameNames names_;
  std::optional<ProgramMark> mark_;
  double started_s_ = 0;
  double next_search_s_ = 0;
  bool is_python_ = false;
  std::optional<PythonSampler> python_;
  std::optional<NativeSampler> native_;
  std::optional<std::string> trouble_;
};

ProcessSampler::ProcessSampler(int pid) : state_(std::make_unique<State>(pid)) {}
ProcessSampler::~ProcessSampler() = default;
ProcessSampler::ProcessSampler(ProcessSampler&& other) noexcept = default;
ProcessSampler& ProcessSampler::operator=(ProcessSampler&& other) noexcept = default;

std::vector<ThreadStack> ProcessSampler::sample(bool may_stop_native_threads) {
  try {
    return state_->sample(may_stop_native_threads);
  } catch (const std::exception& error) {
    state_->give_up_sample(error);
    return {};
  }
}

const std::vector<std::string>& ProcessSampler::frame_names() const {
  return state_->frame_names();
}

bool ProcessSampler::is_python() const { return state_->is_python(); }

std::optional<std::string> ProcessSampler::trouble() const { return state_->trouble(); }

}  // namespace gpuscope::stacks
