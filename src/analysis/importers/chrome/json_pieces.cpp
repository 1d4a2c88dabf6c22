#include "analysis/importers/chrome/json_pieces.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <utility>

#include "analysis/importers/chrome/sound_json.hpp"
#include "analysis/trace/limits.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

using ByteSet = std::array<bool, 256>;

constexpr ByteSet byte_set(std::string_view members, bool with_controls) {
  ByteSet set{};
  std::fill_n(set.begin(), with_controls ? 0x20 : 1, true);
  for (const char member : members) {
    set.at(static_cast<std::uint8_t>(member)) = true;
  }
  return set;
}

// Both hold the zero that ends a std::string, so that a scan needs no other bound.
constexpr ByteSet kStopsInText = byte_set("\"\\", true);
constexpr ByteSet kStopsOutside = byte_set("\"{}[]", false);

char* next_of(char* at, const ByteSet& stops) {
  while (!stops[static_cast<std::uint8_t>(*at)]) {
    ++at;
  }
  return at;
}

// Most of a trace is text, so this looks at eight bytes at a time.
char* next_stop_in_text(char* at, const char* end) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::uint64_t kOnes = 0x0101'0101'0101'0101;
  // The lowest high bit is that of the first byte under `limit`.
  const auto under = [](std::uint64_t bytes, std::uint64_t limit) {
    return (bytes - kOnes * limit) & ~bytes & kOnes * 0x80;
  };
  for (std::uint64_t bytes = 0; end - at >= 8; at += 8) {
    std::memcpy(&bytes, at, 8);
    if (const std::uint64_t stops =
            under(bytes, 0x20) | under(bytes ^ kOnes * '"', 1) | under(bytes ^ kOnes * '\\', 1);
        stops != 0) {
      return at + std::countr_zero(stops) / 8;
    }
  }
  return next_of(at, kStopsInText);
}

char* after_space(char* at) {
  while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t') {
    ++at;
  }
  return at;
}

// Finds where a value ends. Each function returns null if that is not yet in the buffer.
class Scanner {
 public:
  Scanner(char* end, bool is_last) : end_(end), is_last_(is_last) {}

  char* end_of_value(char* at) const {
    if (*at == '"') {
      return end_of_text(at + 1);
    }
    if (*at == '{' || *at == '[') {
      const std::size_t length = length_if_sound({at, end_});
      return length > 0 ? at + length : end_of_structure(at);
    }
    at =
        std::find_if(at + 1, end_, [](char one) { return one == ',' || one == '}' || one == ']'; });
    return at == end_ ? nullptr : at;
  }

 private:
  char* end_of_structure(char* at) const {
    for (int depth = 0; at != nullptr;) {
      at = next_of(at, kStopsOutside);
      const char stop = *at;
      if (at++ == end_) {
        return nullptr;
      }
      if (stop == '"') {
        at = end_of_text(at);
      } else if (stop == '{' || stop == '[') {
        if (++depth > kDeepestNesting) {
          throw Error(fmt::format("its JSON is nested deeper than the limit of {} levels",
                                  kDeepestNesting));
        }
      } else if (stop != 0 && --depth == 0) {
        return at;
      }
    }
    return nullptr;
  }

  char* end_of_text(char* at) const {
    // Whether a quote or a backslash is a stray one shows in what follows it.
    constexpr std::ptrdiff_t kLookAheadBytes = 256;
    for (;; ++at) {
      at = next_stop_in_text(at, end_);
      if (at == end_ || (!is_last_ && end_ - at < kLookAheadBytes)) {
        return nullptr;
      }
      if (*at == '"') {
        const char next = *after_space(at + 1);
        if (next == ':' || next == ',' || next == '}' || next == ']' || next == 0) {
          return at + 1;
        }
        *at = '\'';
      } else if (*at != '\\') {
        *at = ' ';
      } else if (is_escape(at + 1)) {
        ++at;
      } else {
        *at = '/';
      }
    }
  }

  bool is_escape(char* at) const {
    if (*at == 'u') {
      return end_ - at > 4 && std::all_of(at + 1, at + 5, [](char digit) {
               return std::isxdigit(static_cast<std::uint8_t>(digit)) != 0;
             });
    }
    if (*at == '"') {
      // In `"C:\dir\", "pid"`, the quote ends the name: nothing sound has a letter at that place.
      const char* const next = at + 1 + std::strspn(at + 1, " \r\n\t,{}[]");
      if (next == end_) {
        return !is_last_ || std::find(at, end_, '}') == end_;
      }
      return *next != '"' || std::find<const char*>(at, next, ',') == next ||
             std::isalpha(static_cast<std::uint8_t>(next[1])) == 0;
    }
    return *at != 0 && std::string_view("\\/bfnrt").find(*at) != std::string_view::npos;
  }

  char* end_;
  bool is_last_;
};

class Cutter {
 public:
  Cutter(Input& input, const JsonPieceHandlers& handlers) : input_(&input), handlers_(&handlers) {}

  JsonEnding run() {
    // The format lets a bare array go without its closing bracket, but no profiler of ours does.
    ending_.cut_short = !(peek() == '[' ? read_events() : read_members());
    if (!ending_.cut_short && peek().has_value()) {
      fail("more text after the end of the trace");
    }
    ending_.cut_short |= input_->cut_short();
    return ending_;
  }

 private:
  // These return false where the file ends too soon.
  bool read_members() {
    ++at_;
    for (std::optional<char> next = peek(); next != '}'; next = peek()) {
      if (next == ',') {
        ++at_;
      } else if (!next || !read_member()) {
        return false;
      }
    }
    ++at_;
    return true;
  }

  bool read_member() {
    if (peek() != '"') {
      fail("no key where one must be");
    }
    const std::string key(take_value().value_or(""));
    if (!peek()) {
      return false;
    }
    if (key.empty() || buffer_[at_++] != ':') {
      return key.empty() ? false : fail("no colon after a key");
    }
    if (key == "\"traceEvents\"" && peek() == '[') {
      return read_events();
    }
    const std::optional<std::string_view> value = peek() ? take_value() : std::nullopt;
    if (value) {
      handlers_->member(std::string_view(key).substr(1, key.size() - 2), *value);
    }
    return value.has_value();
  }

  bool read_events() {
    // Small enough to stay in the processor's cache while it is parsed.
    constexpr std::size_t kBatchBytes = 256 * kKiB;
    ending_.has_events = true;
    ++at_;
    std::optional<char> next = peek();
    for (; next && next != ']'; next = peek()) {
      if (next == ',') {
        ++at_;
        continue;
      }
      const std::optional<std::string_view> event = take_value();
      if (!event) {
        next.reset();
        break;
      }
      batch_.seams.push_back(batch_.text.size());
      (batch_.text += batch_.text.empty() ? '[' : ',') += *event;
      if (batch_.text.size() >= kBatchBytes) {
        flush();
      }
    }
    flush();
    at_ += next ? 1 : 0;
    return next.has_value();
  }

  void flush() {
    if (!batch_.text.empty()) {
      batch_.seams.push_back(batch_.text.size());
      batch_.text += ']';
      handlers_->events(batch_);
      batch_.text.clear();
      batch_.seams.clear();
    }
  }

  // The next byte that is not white space.
  std::optional<char> peek() {
    for (std::int64_t skipped = 0;;) {
      const auto space = static_cast<std::size_t>(after_space(&buffer_[at_]) - &buffer_[at_]);
      at_ += space;
      // A file system leaves zeros where a crash kept it from writing.
      if (at_ < buffer_.size()) {
        return buffer_[at_] == 0 ? std::nullopt : std::optional(buffer_[at_]);
      }
      check_length(skipped += static_cast<std::int64_t>(space));
      if (!refill()) {
        return std::nullopt;
      }
    }
  }

  std::optional<std::string_view> take_value() {
    for (;;) {
      char* const start = &buffer_[at_];
      if (const char* const end = Scanner(&buffer_[buffer_.size()], is_last_).end_of_value(start)) {
        const std::string_view value(start, end);
        at_ += value.size();
        return value;
      }
      if (is_last_) {
        at_ = buffer_.size();
        return std::nullopt;
      }
      check_length(static_cast<std::int64_t>(buffer_.size() - at_));
      refill();
    }
  }

  // It doubles what is pending, up to the limit, so that scanning a long value again stays linear.
  bool refill() {
    dropped_bytes_ += at_;
    buffer_.erase(0, std::exchange(at_, 0));
    const std::size_t pending = buffer_.size();
    const std::size_t wanted =
        std::max(pending, std::min<std::size_t>(2 * pending, kLongestValueBytes));
    while (!is_last_ && buffer_.size() <= wanted) {
      is_last_ = !input_->append_to(buffer_);
    }
    return buffer_.size() > pending;
  }

  static void check_length(std::int64_t bytes) {
    if (bytes > kLongestValueBytes) {
      throw Error(fmt::format("one of its events or values is longer than the limit of {}",
                              format_bytes(kLongestValueBytes)));
    }
  }

  [[noreturn]] bool fail(std::string_view what) const {
    throw Error(fmt::format("its JSON is damaged, with {} at byte {}; export it again", what,
                            dropped_bytes_ + at_));
  }

  Input* input_;
  const JsonPieceHandlers* handlers_;
  std::string buffer_;
  JsonBatch batch_;
  std::size_t at_ = 0;
  std::size_t dropped_bytes_ = 0;
  bool is_last_ = false;
  JsonEnding ending_;
};

}  // namespace

JsonEnding cut_into_pieces(Input& input, const JsonPieceHandlers& handlers) {
  return Cutter(input, handlers).run();
}

}  // namespace gpuscope::trace
