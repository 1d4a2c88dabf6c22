#include "base/output/files.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/errors.hpp"
#include "base/os/clock.hpp"
#include "base/output/checksum.hpp"
#include "base/output/recording_mark.hpp"
#include "base/text.hpp"

namespace gpuscope::output {
namespace {

namespace fs = std::filesystem;

bool has_schema(std::string head, std::initializer_list<std::string_view> names) {
  std::erase_if(head, [](char letter) { return letter == ' ' || letter == '\n'; });
  return std::ranges::any_of(names, [&](std::string_view name) {
    return head.starts_with(fmt::format(R"({{"schema":"gpuscope-{}/)", name));
  });
}

}  // namespace

bool is_own(const fs::path& file, Format format) {
  if (std::error_code absent; !fs::is_regular_file(file, absent)) {
    return false;
  }
  constexpr std::size_t kHeadBytes = 1024;
  const std::string head = os::read_file(file, kHeadBytes).value_or("");
  switch (format) {
    case Format::report:
      return has_schema(head, {"bench", "diagnosis", "run-comparison", "fleet", "tuning"});
    case Format::bench_comparison:
      return has_schema(head, {"compare"});
    case Format::trace_export:
      return head.starts_with(kTraceExportStart);
    case Format::recording:
      return head.starts_with(kRecordingMark);
    case Format::utilization_log:
      return head.starts_with("timestamp,index,uuid,") &&
             contains_any(head, {",host.busiest_core [%],elapsed [s]\n"});
    case Format::patch:
      return head.starts_with(kPatchStart);
    case Format::source:
      return has_schema(head, {"source"});
    case Format::page:
      return check_page(file) == PageState::intact;
    case Format::state:
    case Format::appended:
      return true;
    case Format::third_party:
      break;
  }
  return false;
}

bool is_replaceable(const fs::path& file, Format format) {
  std::error_code failed;
  // Where it cannot even be looked at, writing fails too, and names the cause.
  return !fs::exists(file, failed) || is_own(file, format) || fs::file_size(file, failed) == 0;
}

void require_replaceable(const fs::path& file, Format format) {
  if (!is_replaceable(file, format)) {
    std::error_code ignored;
    throw UsageError(fmt::format(
        "{:?} is {}, so it is not replaced; move it away, or {}", file.string(),
        fs::is_directory(file, ignored) ? "a folder" : "not a file that this command wrote",
        format == Format::trace_export ? "give --export-trace another name"
                                       : "choose another folder with --out"));
  }
}

void write(const fs::path& file, Format format, std::string_view contents) {
  write(file, format, [&](const os::Descriptor& out) { out.write_all(contents); });
}

void write(const fs::path& file, Format format, const os::Writer& writer) {
  require_replaceable(file, format);
  // Writing takes time, in which the profiled program may make a file of that name.
  os::replace_file(file, writer, [&] { require_replaceable(file, format); });
}

bool create(const fs::path& file, std::string_view contents) {
  return os::create_file(file, contents);
}

os::Descriptor open_log(const fs::path& file, Format format) {
  require_replaceable(file, format);
  return os::open_log(file);
}

void remove(const fs::path& file, Format format) {
  if (std::error_code ignored; is_own(file, format)) {
    fs::remove(file, ignored);
  }
}

bool move(const fs::path& file, const fs::path& to) {
  if (!os::create_file(to, "")) {
    return false;
  }
  fs::rename(file, to);
  return true;
}

fs::path new_dated_folder(const fs::path& parent) {
  fs::create_directories(parent);
  for (std::time_t time = std::time(nullptr);; ++time) {
    fs::path folder = parent / ("analysis_" + os::file_timestamp(time));
    if (!fs::exists(fs::symlink_status(folder)) && fs::create_directory(folder)) {
      return folder;
    }
  }
}

void Archive::take(const fs::path& file) {
  if (!folder_) {
    folder_ = new_dated_folder(top_ / kEarlierFolder);
  }
  const fs::path to = *folder_ / fs::absolute(file).lexically_normal().lexically_relative(
                                     fs::absolute(top_).lexically_normal());
  fs::create_directories(to.parent_path());
  fs::rename(file, to);
}

}  // namespace gpuscope::output
