#include "tune/sandbox/sandbox.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <tuple>
#include <utility>

#include "base/errors.hpp"
#include "base/os/descriptor.hpp"
#include "tune/sandbox/file_calls.hpp"
#include "tune/sandbox/network.hpp"
#include "tune/sandbox/processes.hpp"
#include "tune/sandbox/socket_calls.hpp"
#include "tune/sandbox/system_calls.hpp"
#include "tune/sandbox/upper_folders.hpp"
#include "tune/sandbox/view.hpp"

namespace gpuscope::tune {
namespace {

// One that the tracer can raise after the fork.
std::shared_ptr<std::atomic<bool>> make_shared_flag() {
  using Flag = std::atomic<bool>;
  void* const page =
      ::mmap(nullptr, sizeof(Flag), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) {
    os::throw_errno();
  }
  return {std::construct_at(static_cast<Flag*>(page), false),
          [](Flag* flag) { ::munmap(flag, sizeof(Flag)); }};
}

View make_view(const UpperFolders& folders, const Sandbox::Options& options) {
  namespace fs = std::filesystem;
  View::Layers layers = folders.make_layers();
  // The program reaches its output by name too, as /dev/stdout.
  layers.shared.push_back(fs::canonical(options.output));
  for (const fs::path& folder : options.shared_folders) {
    layers.shared.push_back(fs::canonical(folder));
  }
  View view(std::move(layers));
  for (const auto& [path, contents] : options.replaced_files) {
    const Place file = view.resolve(fs::absolute(path).string(), true, ::getpid());
    if (file.error != 0 || file.is_shared || (file.type != 0 && file.type != S_IFREG)) {
      throw Error(fmt::format("cannot replace {:?} for a trial; name a file outside its output",
                              path.string()));
    }
    const std::string real =
        file.type == 0 ? view.prepare_creation(file) : view.copy_up(file, false);
    const fs::perms mode = file.type == 0 ? fs::perms{0644} : fs::status(real).permissions();
    ::chmod(real.c_str(), S_IWUSR);
    os::Descriptor(::open(real.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IWUSR))
        .write_all(contents);
    fs::permissions(real, mode);
  }
  return view;
}

void dispatch_call(View& view, SocketCalls& sockets, Call& call) {
  const auto form = std::ranges::find(traced_calls(), call.number, &TracedCall::number);
  if (form == traced_calls().end()) {
    fail_call(ENOSYS);  // A filter of the program's own asks for a tracer.
  } else if (form->kind == CallKind::kBind) {
    sockets.bind(call);
  } else if (form->kind == CallKind::kConnect) {
    sockets.connect(call, 1);
  } else if (form->kind == CallKind::kSendTo) {
    sockets.connect(call, 4);
  } else if (form->kind == CallKind::kSocketName) {
    sockets.report_name(call);
  } else {
    handle_file_call(view, *form, call);
  }
}

}  // namespace

struct Sandbox::State {
  explicit State(const Options& options)
      : output(::open(options.output.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC,
                      0666)),
        view(make_view(folders, options)),
        sockets(view, options.has_network ? std::nullopt : std::optional(read_local_network()),
                *has_refused) {}

  int owner = ::getpid();
  std::shared_ptr<std::atomic<bool>> has_refused = make_shared_flag();
  UpperFolders folders;
  os::Descriptor output;
  View view;
  SocketCalls sockets;
};

Sandbox::Sandbox(Options options) {  // NOLINT(performance-unnecessary-value-param)
  try {
    state_ = std::make_unique<State>(options);
  } catch (const std::system_error& error) {
    throw Error(fmt::format("cannot prepare a trial's files ({}); check {:?} and TMPDIR",
                            error.code().message(), options.output.parent_path().string()));
  }
}

Sandbox::~Sandbox() = default;

void Sandbox::enter() const {
  State& state = *state_;
  try {
    fork_traced(
        state.owner, state.output.get(),
        [&](Call& call) { dispatch_call(state.view, state.sockets, call); },
        [&] { state.folders.remove(); });
  } catch (const std::exception& error) {
    const std::string line = fmt::format("gpuscope: the sandbox failed: {}\n", error.what());
    std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
    ::_exit(126);
  }
}

bool Sandbox::refused_a_connection() const { return *state_->has_refused; }

}  // namespace gpuscope::tune
