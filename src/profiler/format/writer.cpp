#include "profiler/format/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "base/os/descriptor.hpp"

namespace gpuscope::recording {
namespace {

void put_number(std::string& bytes, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) {
    bytes += static_cast<char>(value | 0x80U);
  }
  bytes += static_cast<char>(value);
}

// The run's record comes first, and has the moment at which it began.
bool is_of_run(const os::Descriptor& file, std::int64_t origin_ns) {
  std::string head(128, '\0');
  if (::pread(file.get(), head.data(), head.size(), 0) < 0) {
    os::throw_errno();
  }
  std::string origin;
  put_number(origin, static_cast<std::uint64_t>(origin_ns));
  return head.find(origin) != std::string::npos;
}

}  // namespace

Writer::Writer(int process, Lane lane) {
  std::ranges::copy(kChunkMark, std::begin(header_.mark));
  header_.process = static_cast<std::uint32_t>(process);
  header_.lane = static_cast<std::uint32_t>(lane);
}

void Writer::add(Kind kind, std::span<const std::int64_t> numbers, std::string_view text) {
  if (chunk_.empty()) {
    chunk_.resize(sizeof header_);
  }
  const std::size_t deltas = deltas_of(kind);
  while (numbers.size() > deltas && numbers.back() == 0) {
    numbers = numbers.first(numbers.size() - 1);
  }
  const auto code = static_cast<std::uint8_t>(kind);
  chunk_ += static_cast<char>(text.empty() ? code : code | kHasText);
  put_number(chunk_, numbers.size());
  for (std::size_t at = 0; at < numbers.size(); ++at) {
    auto value = static_cast<std::uint64_t>(numbers[at]);
    if (at < deltas) {
      const std::uint64_t difference = value - std::exchange(previous_[code][at], value);
      // The sign goes to the lowest bit, so that a small step back stays short.
      value = difference << 1U ^ (0 - (difference >> 63U));
    }
    put_number(chunk_, value);
  }
  if (!text.empty()) {
    put_number(chunk_, text.size());
    chunk_ += text;
  }
}

std::int64_t Writer::name(std::string_view text) {
  return id_of(hash_of(text), [&](std::int64_t id) { add(Kind::name, {id}, text); });
}

std::string Writer::take() {
  if (!chunk_.empty()) {
    const std::string_view records = std::string_view(chunk_).substr(sizeof header_);
    header_.bytes = static_cast<std::uint32_t>(records.size());
    header_.checksum = checksum_of(header_, records);
    std::memcpy(chunk_.data(), &header_, sizeof header_);
    previous_ = {};
  }
  return std::exchange(chunk_, {});
}

std::error_code append(const Settings& settings, std::string_view bytes) {
  if (bytes.empty()) {
    return {};
  }
  try {
    const os::Descriptor opened(::open(settings.file.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
    if (!is_of_run(opened, settings.origin_ns)) {
      return std::make_error_code(std::errc::no_such_file_or_directory);
    }
    // A write past this limit would kill the process with SIGXFSZ.
    if (rlimit limit{};
        ::getrlimit(RLIMIT_FSIZE, &limit) == 0 &&
        static_cast<rlim_t>(::lseek(opened.get(), 0, SEEK_END)) + bytes.size() > limit.rlim_cur) {
      return std::make_error_code(std::errc::file_too_large);
    }
    opened.write_all(bytes);
    return {};
  } catch (const std::system_error& error) {
    return error.code();
  }
}

bool is_still_wanted(const Settings& settings) try {
  const os::Descriptor opened(::open(settings.file.c_str(), O_RDONLY | O_CLOEXEC));
  return ::flock(opened.get(), LOCK_SH | LOCK_NB) != 0;
} catch (const std::system_error& error) {
  return error.code() != std::errc::no_such_file_or_directory;
}

}  // namespace gpuscope::recording
