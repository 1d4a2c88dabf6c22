#include "profiler/injection/nvtx.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "profiler/injection/session.hpp"
#include "profiler/injection/threads.hpp"

namespace gpuscope::injection {
namespace {

// A range that began between bursts has no name, and is only kept to be closed.
struct OpenRange {
  Ns start_ns;
  std::int64_t name;
  const void* owner;  // The domain of a pushed range.
  std::uint64_t id;   // That of a started one.
  int thread;
};

struct PushedRanges {
  std::array<OpenRange, 128> ranges;
  std::size_t depth;  // May exceed what is kept.
};

PushedRanges& pushed_ranges() {
  thread_local PushedRanges pushed{};
  return pushed;
}

// Under the lane's lock. A new one takes the place of one that was never ended.
std::array<OpenRange, 1024>& started_ranges() {
  static std::array<OpenRange, 1024> ranges{};
  return ranges;
}

// Runs `write` with the lane's writer and the time, during a burst.
void while_tracing(const auto& write) noexcept {
  if (const Session::Use session; session && session->is_tracing()) {
    RecordBuffer& buffer = session->buffer();
    try {
      buffer.write(recording::Lane::calls,
                   [&](recording::Writer& writer) { write(writer, buffer.now_ns()); });
    } catch (const std::exception&) {
      buffer.count_dropped(1);
    }
  }
}

std::string_view text_of(const char* text) {
  constexpr std::size_t kLongestBytes = 256;
  return text == nullptr ? "" : std::string_view(text, ::strnlen(text, kLongestBytes));
}

const char* message_of(const nvtxEventAttributes_t* attributes) {
  if (attributes != nullptr && attributes->messageType == NVTX_MESSAGE_TYPE_REGISTERED) {
    return reinterpret_cast<const char*>(attributes->message.registered);
  }
  return attributes != nullptr && attributes->messageType == NVTX_MESSAGE_TYPE_ASCII
             ? attributes->message.ascii
             : nullptr;
}

void close_range(const OpenRange& range, recording::Writer& writer, Ns now_ns) {
  if (range.name != 0) {
    writer.add(Kind::range, {range.start_ns, range.thread, now_ns - range.start_ns, range.name});
    if (const Session::Use session; session) {
      session->count_record();
    }
  }
}

int push_range(const void* domain, const char* text) {
  PushedRanges& pushed = pushed_ranges();
  if (pushed.depth < pushed.ranges.size()) {
    OpenRange& range = pushed.ranges.at(pushed.depth) = {.owner = domain};
    while_tracing([&](recording::Writer& writer, Ns now_ns) {
      range = {now_ns, writer.name(text_of(text)), domain, 0, own_thread()};
    });
  }
  return static_cast<int>(pushed.depth++);
}

// Each domain has a stack of its own.
int pop_range(const void* domain) {
  PushedRanges& pushed = pushed_ranges();
  if (pushed.depth <= pushed.ranges.size()) {
    const std::span open(pushed.ranges.data(), pushed.depth);
    const auto last = std::ranges::find(open.rbegin(), open.rend(), domain, &OpenRange::owner);
    if (last == open.rend()) {
      return -1;
    }
    while_tracing(
        [&](recording::Writer& writer, Ns now_ns) { close_range(*last, writer, now_ns); });
    std::copy(last.base(), open.end(), std::prev(last.base()));
  }
  return static_cast<int>(--pushed.depth);
}

nvtxRangeId_t start_range(const char* text) {
  static std::atomic<std::uint64_t> last_id = 0;
  const std::uint64_t id = ++last_id;
  while_tracing([&](recording::Writer& writer, Ns now_ns) {
    started_ranges().at(id % started_ranges().size()) = {now_ns, writer.name(text_of(text)),
                                                         nullptr, id, own_thread()};
  });
  return id;
}

void end_range(nvtxRangeId_t id) {
  while_tracing([&](recording::Writer& writer, Ns now_ns) {
    if (OpenRange& range = started_ranges().at(id % started_ranges().size()); range.id == id) {
      close_range(std::exchange(range, {}), writer, now_ns);
    }
  });
}

// The handle is a copy of the text, from a store that needs no lock and so survives a fork.
const char* kept_for_good(const char* text) {
  static std::array<char, std::size_t{4} << 20U> store;
  static std::atomic<std::size_t> used_bytes = 0;
  const std::string_view kept = text_of(text);
  const std::size_t at = used_bytes.fetch_add(kept.size() + 1);
  if (at + kept.size() >= store.size()) {
    return "";
  }
  std::ranges::copy(kept, store.data() + at);
  return store.data() + at;
}

template <class Handle>
Handle handle_of(const char* text) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the handle is opaque, and never written.
  return reinterpret_cast<Handle>(const_cast<char*>(kept_for_good(text)));
}

}  // namespace

void mark_step() {
  struct LastMark {
    std::int64_t origin_ns;  // Of its recording.
    Ns at_ns;
  };
  thread_local LastMark last{};
  const Session::Use session;
  if (!session) {
    return;
  }
  const LastMark now{session->buffer().settings().origin_ns, session->buffer().now_ns()};
  if (const LastMark before = std::exchange(last, session->is_tracing() ? now : LastMark{});
      before.origin_ns == now.origin_ns) {
    while_tracing([&](recording::Writer& writer, Ns /*now_ns*/) {
      close_range({before.at_ns, writer.name("step"), nullptr, 0, own_thread()}, writer, now.at_ns);
    });
  }
}

bool take_nvtx_calls(NvtxGetExportTableFunc_t export_table) {
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) {
    return false;
  }
  const auto take = [&](NvtxCallbackModule module, unsigned id, auto function) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    if (callbacks->GetModuleFunctionTable(module, &table, &size) != 0 && id < size &&
        table[id] != nullptr) {
      *table[id] = reinterpret_cast<NvtxFunctionPointer>(+function);
    }
  };
  using Attributes = const nvtxEventAttributes_t*;
  using Domain = nvtxDomainHandle_t;
  constexpr NvtxCallbackModule kCore = NVTX_CB_MODULE_CORE;
  constexpr NvtxCallbackModule kDomains = NVTX_CB_MODULE_CORE2;
  take(kCore, NVTX_CBID_CORE_RangePushA,
       [](const char* text) { return push_range(nullptr, text); });
  take(kCore, NVTX_CBID_CORE_RangePushW, [](const wchar_t*) { return push_range(nullptr, ""); });
  take(kCore, NVTX_CBID_CORE_RangePushEx,
       [](Attributes attributes) { return push_range(nullptr, message_of(attributes)); });
  take(kCore, NVTX_CBID_CORE_RangePop, [] { return pop_range(nullptr); });
  take(kCore, NVTX_CBID_CORE_RangeStartA, [](const char* text) { return start_range(text); });
  take(kCore, NVTX_CBID_CORE_RangeStartEx,
       [](Attributes attributes) { return start_range(message_of(attributes)); });
  take(kCore, NVTX_CBID_CORE_RangeEnd, [](nvtxRangeId_t id) { end_range(id); });
  take(kDomains, NVTX_CBID_CORE2_DomainRangePushEx, [](Domain domain, Attributes attributes) {
    return push_range(domain, message_of(attributes));
  });
  take(kDomains, NVTX_CBID_CORE2_DomainRangePop, [](Domain domain) { return pop_range(domain); });
  take(kDomains, NVTX_CBID_CORE2_DomainRangeStartEx,
       [](Domain, Attributes attributes) { return start_range(message_of(attributes)); });
  take(kDomains, NVTX_CBID_CORE2_DomainRangeEnd, [](Domain, nvtxRangeId_t id) { end_range(id); });
  take(kDomains, NVTX_CBID_CORE2_DomainCreateA,
       [](const char* name) { return handle_of<Domain>(name); });
  take(kDomains, NVTX_CBID_CORE2_DomainRegisterStringA,
       [](Domain, const char* text) { return handle_of<nvtxStringHandle_t>(text); });
  return true;
}

}  // namespace gpuscope::injection
