#include "analysis/importers/input.hpp"

#include <fmt/format.h>
#include <simdutf.h>
#include <zlib-ng.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <system_error>
#include <utility>

#include "analysis/trace/limits.hpp"
#include "analysis/trace/memory.hpp"
#include "base/errors.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

constexpr std::size_t kPieceBytes = 256 * kKiB;
constexpr std::string_view kGzipMark = "\x1f\x8b";

void check_size(std::int64_t bytes) {
  if (bytes > kMostBytes) {
    throw Error(fmt::format("it holds more than the limit of {}; record a shorter stretch",
                            format_bytes(kMostBytes)));
  }
}

class FileSource : public ByteSource {
 public:
  FileSource(const std::filesystem::path& file, Progress progress)
      : stream_(std::fopen(file.c_str(), "rbe"), &std::fclose),
        name_(file.string()),
        progress_(std::move(progress)) {
    if (!stream_) {
      const std::string reason = lower_case(std::generic_category().message(errno));
      std::error_code no_link;
      const std::string target = std::filesystem::read_symlink(file, no_link);
      throw Error(contains_any(target, {"/annex/objects/"}) ? std::string(kAnnexPointer) : reason);
    }
    // A pipe has no size.
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(file, error);
    size_bytes_ = error ? 0 : static_cast<std::int64_t>(size);
    check_size(size_bytes_);
  }

  bool append_to(std::string& bytes) override {
    const std::size_t before = bytes.size();
    bytes.resize(before + kPieceBytes);
    const std::size_t count = std::fread(&bytes[before], 1, kPieceBytes, stream_.get());
    bytes.resize(before + count);
    if (std::ferror(stream_.get()) != 0) {
      throw Error(lower_case(std::generic_category().message(errno)));
    }
    read_bytes_ += static_cast<std::int64_t>(count);
    check_size(read_bytes_);
    if (progress_ && size_bytes_ > 0) {
      progress_(name_, static_cast<double>(read_bytes_) / static_cast<double>(size_bytes_));
    }
    return count > 0;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_;
  std::string name_;
  Progress progress_;
  std::int64_t size_bytes_ = 0;
  std::int64_t read_bytes_ = 0;
};

class GzipSource : public ByteSource {
 public:
  GzipSource(std::unique_ptr<ByteSource> below, std::string head, bool* cut_short)
      : below_(std::move(below)), packed_(std::move(head)), cut_short_(cut_short) {
    if (zng_inflateInit2(stream_.get(), 16 + MAX_WBITS) != Z_OK) {
      throw std::bad_alloc();
    }
  }

  bool append_to(std::string& bytes) override {
    const std::size_t before = bytes.size();
    while (bytes.size() == before && has_input()) {
      bytes.resize(before + kPieceBytes);
      stream_->next_in = reinterpret_cast<const std::uint8_t*>(&packed_[used_]);
      stream_->avail_in = static_cast<std::uint32_t>(packed_.size() - used_);
      stream_->next_out = reinterpret_cast<std::uint8_t*>(&bytes[before]);
      stream_->avail_out = kPieceBytes;
      const int status = zng_inflate(stream_.get(), Z_NO_FLUSH);
      bytes.erase(bytes.size() - stream_->avail_out);
      packed_bytes_ += static_cast<std::int64_t>(packed_.size() - stream_->avail_in - used_);
      used_ = packed_.size() - stream_->avail_in;
      may_hold_output_ = status == Z_OK && stream_->avail_out == 0;
      between_members_ = status == Z_STREAM_END;
      if (between_members_) {
        zng_inflateReset(stream_.get());
      } else if (status != Z_OK && status != Z_BUF_ERROR) {
        throw Error(fmt::format("its gzip data is damaged ({}); copy it again",
                                stream_->msg != nullptr ? stream_->msg : "no reason given"));
      }
    }
    unpacked_bytes_ += static_cast<std::int64_t>(bytes.size() - before);
    check_size(unpacked_bytes_);
    if (unpacked_bytes_ > std::max(kInflationIsFreeUpToBytes, kMostInflation * packed_bytes_)) {
      throw Error(
          fmt::format("it unzips to over {} times its size, past the limit that no real "
                      "capture reaches",
                      kMostInflation));
    }
    return bytes.size() > before;
  }

 private:
  struct End {
    void operator()(zng_stream* stream) const {
      zng_inflateEnd(std::unique_ptr<zng_stream>(stream).get());
    }
  };

  bool has_input() {
    if (used_ == packed_.size() && !may_hold_output_) {
      packed_.clear();
      used_ = 0;
      if (!below_->append_to(packed_)) {
        *cut_short_ = !between_members_;
        return false;
      }
    }
    // Archives may be padded after their last member.
    return !between_members_ || packed_[used_] == kGzipMark.front();
  }

  std::unique_ptr<ByteSource> below_;
  std::unique_ptr<zng_stream, End> stream_{std::make_unique<zng_stream>().release()};
  std::string packed_;
  bool* cut_short_;
  std::size_t used_ = 0;
  std::int64_t packed_bytes_ = 0;
  std::int64_t unpacked_bytes_ = 0;
  bool between_members_ = false;
  bool may_hold_output_ = false;
};

// What PowerShell's `>` writes.
class Utf16Source : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> below, std::string head, bool is_big_endian)
      : below_(std::move(below)), wide_(std::move(head)), is_big_endian_(is_big_endian) {}

  bool append_to(std::string& bytes) override {
    const bool has_more = below_->append_to(wide_);
    std::u16string units(wide_.size() / 2, 0);
    std::memcpy(units.data(), wide_.data(), 2 * units.size());
    if (is_big_endian_) {
      simdutf::change_endianness_utf16(units.data(), units.size(), units.data());
    }
    // A piece may end between the halves of a surrogate pair.
    units.resize(simdutf::trim_partial_utf16le(units));
    wide_.erase(0, 2 * units.size());
    std::string text(3 * units.size(), 0);
    bytes.append(text, 0, simdutf::convert_utf16le_to_utf8_with_replacement(units, text));
    return has_more || !units.empty();
  }

 private:
  std::unique_ptr<ByteSource> below_;
  std::string wide_;
  bool is_big_endian_;
};

}  // namespace

Input::Input(const std::filesystem::path& file, const Progress& progress)
    : file_(file), progress_(progress), source_(std::make_unique<FileSource>(file, progress)) {
  fill_head();
  if (head_.starts_with(kGzipMark)) {
    zipped_ = true;
    source_ = std::make_unique<GzipSource>(std::move(source_), std::exchange(head_, {}),
                                           cut_short_.get());
    fill_head();
  }
  const simdutf::encoding_type encoding = simdutf::BOM::check_bom(head_.data(), head_.size());
  if (encoding == simdutf::UTF8) {
    head_.erase(0, simdutf::BOM::bom_byte_size(encoding));
  } else if (encoding == simdutf::UTF16_LE || encoding == simdutf::UTF16_BE) {
    source_ = std::make_unique<Utf16Source>(
        std::move(source_), std::exchange(head_, {}).substr(simdutf::BOM::bom_byte_size(encoding)),
        encoding == simdutf::UTF16_BE);
    fill_head();
  }
}

void Input::fill_head() {
  // A program's own output may fill much of this before a profiler's table starts.
  const auto tells_its_format = [&] {
    return head_.starts_with(kGzipMark) ||
           (head_.starts_with('{') &&
            contains_any(std::string_view(head_).substr(0, kPieceBytes), {R"("traceEvents":)"}));
  };
  while (std::ssize(head_) < 4 * kMiB && source_->append_to(head_) && !tells_its_format()) {
  }
}

void Input::report(double share) const {
  if (progress_) {
    progress_(file_.string(), share);
  }
}

bool Input::append_to(std::string& bytes) {
  if (!std::exchange(head_is_read_, true) && !head_.empty()) {
    bytes += head_;
    return true;
  }
  // For what readers keep besides records: names, stacks, or the whole file.
  constexpr std::int64_t kPiecesBetweenChecks = 64;
  constexpr std::int64_t kSpareBytes = 128 * kMiB;
  if (++pieces_ % kPiecesBetweenChecks == 0) {
    require_memory(kSpareBytes);
  }
  return source_->append_to(bytes);
}

std::filesystem::path plain_file(Input& input, const os::ScratchFolder& scratch,
                                 const std::string& name) {
  if (!input.zipped() && std::filesystem::is_regular_file(input.file())) {
    return input.file();
  }
  std::filesystem::path copy = scratch.path() / name;
  std::ofstream stream(copy, std::ios::binary);
  for (std::string piece; stream && input.append_to(piece); piece.clear()) {
    stream << piece;
  }
  if (!stream.flush()) {
    throw Error(fmt::format("it cannot be unpacked into {:?}; set TMPDIR to a folder with room",
                            scratch.path().string()));
  }
  return copy;
}

}  // namespace gpuscope::trace
