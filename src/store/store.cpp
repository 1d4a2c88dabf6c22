#include "store/store.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "os/clock.hpp"
#include "os/files.hpp"
#include "store/saved_kind.hpp"
#include "support/errors.hpp"

namespace gpuscope::store {
namespace {

namespace fs = std::filesystem;

std::string cannot_write(const fs::path& folder, const std::system_error& error) {
  return fmt::format("cannot write to {:?} ({}); choose another folder with --out", folder.string(),
                     error.code().message());
}

// A name that is taken gives way to the next second's, so that all names keep one form.
fs::path create_archive(const fs::path& folder, const std::string& json, std::time_t time) {
  for (;; ++time) {
    fs::path name = folder / fmt::format("{}{}.json", kArchivePrefix, os::file_timestamp(time));
    if (os::create_file(name, json)) {
      return name;
    }
  }
}

// Archives a report.json that was put there alone, as by hand or by another program.
void rescue(const fs::path& latest) {
  const std::string text = os::read_file(latest).value_or("");
  // A run that is still going on keeps changing, but not before its status.
  const bool running = text.find(R"("status": "running")") != std::string::npos;
  const std::string_view mark =
      std::string_view(text).substr(0, running ? text.find(R"("status")") : text.size());
  const auto holds_it = [&](const fs::path& archive) {
    return os::read_file(archive).value_or("").starts_with(mark);
  };
  if (!text.empty() && std::ranges::none_of(archives_in(latest.parent_path()), holds_it)) {
    const auto written = std::chrono::file_clock::to_sys(fs::last_write_time(latest));
    create_archive(latest.parent_path(), text, std::chrono::system_clock::to_time_t(written));
  }
}

}  // namespace

std::optional<std::string> read_report(const fs::path& file) {
  return os::read_file(file, kLongestReportBytes + 1);
}

void require_writable(const fs::path& folder) {
  try {
    os::require_writable_folder(folder);
  } catch (const std::system_error& error) {
    throw UsageError(cannot_write(folder, error));
  }
}

void save_file(const fs::path& file, const std::string& contents) {
  try {
    os::replace_file(file, contents);
  } catch (const std::system_error& error) {
    throw UsageError(cannot_write(file, error));
  }
}

fs::path new_dated_folder(const fs::path& parent) {
  require_writable(parent);
  for (std::time_t time = std::time(nullptr);; ++time) {
    fs::path folder = parent / ("analysis_" + os::file_timestamp(time));
    if (!fs::exists(fs::symlink_status(folder)) && fs::create_directory(folder)) {
      return folder;
    }
  }
}

void replace_report(const fs::path& folder, const std::string& json) {
  const fs::path latest = folder / "report.json";
  try {
    if (kind_named_in(os::read_file(latest).value_or("")) != kind_named_in(json)) {
      rescue(latest);
    }
  } catch (const std::system_error& error) {
    throw UsageError(cannot_write(folder, error));
  }
  save_file(latest, json);
}

Store::Store(fs::path folder) : folder_(std::move(folder)) {
  require_writable(folder_);
  if (std::error_code ignored; fs::is_directory(latest(), ignored)) {
    throw UsageError(fmt::format("{:?} is a folder; move it, or choose another place with --out",
                                 latest().string()));
  }
}

void Store::save(const std::string& json, std::time_t start_time) {
  try {
    fs::create_directories(folder_);
    if (archive_) {
      os::replace_file(*archive_, json);
    } else {
      rescue(latest());
      archive_ = create_archive(folder_, json, start_time);
    }
    os::replace_file(latest(), json);
  } catch (const std::system_error& error) {
    throw Error(cannot_write(folder_, error));
  }
}

fs::path report_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? path / "report.json" : path;
}

std::vector<fs::path> archives_in(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.path().filename().string().starts_with(kArchivePrefix) &&
        entry.path().extension() == ".json" && entry.is_regular_file(ignored)) {
      files.push_back(entry.path());
    }
  }
  std::ranges::sort(files, std::greater{});
  return files;
}

}  // namespace gpuscope::store
