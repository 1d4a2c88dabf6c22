#include "trace/load.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/text.hpp"
#include "trace/importers/importers.hpp"
#include "trace/memory.hpp"

namespace gpuscope::trace {
namespace {

namespace fs = std::filesystem;

struct Importer {
  bool (*recognises)(std::string_view head);
  std::string (*read)(Input& input, const LoadOptions& options, Trace& trace);
};

// The surest signs first.
constexpr std::array kImporters{
    Importer{is_recording, read_recording},
    Importer{is_sqlite, read_nsys_sqlite},
    Importer{is_nsys_report, read_nsys_report},
    Importer{is_ncu_report, read_ncu_report},
    Importer{is_xplane, read_xplane},
    Importer{is_ncu_table, read_ncu_table},
    Importer{is_chrome_trace, read_chrome_trace},
    Importer{is_smi_boxes, read_smi_boxes},
    Importer{is_smi_dmon, read_smi_dmon},
    Importer{is_text, read_smi_table},
};

void read_file(const fs::path& file, const LoadOptions& options, Trace& trace) {
  Input input(file, options.progress);
  if (trimmed(input.head()).empty()) {
    throw Error(input.cut_short() ? "it is cut short before any of its data; copy it again"
                                  : "it is empty; record it again");
  }
  const auto* const importer = std::ranges::find_if(
      kImporters, [&](const Importer& one) { return one.recognises(input.head()); });
  if (importer == kImporters.end()) {
    throw Foreign("it is no capture of a known kind");
  }
  std::string format = importer->read(input, options, trace);
  trace.sources.push_back({file.string(), std::move(format)});
}

// A profiler may write one run twice, a report may lie beside its export, and `gpuscope profile`
// keeps what Nsight Compute printed.
bool has_better_twin(const fs::path& file) {
  const std::string name = file.string();
  for (const auto& [ending, twin] :
       {std::pair{".trace.json.gz", ".xplane.pb"}, std::pair{".nsys-rep", ".sqlite"},
        std::pair{"/kernels.ncu-rep", "/kernels.csv"},
        std::pair{"/kernels-2.ncu-rep", "/kernels-2.csv"},
        std::pair{"/kernels.log", "/utilization.csv"},
        std::pair{"/kernels-2.log", "/utilization.csv"}}) {
    std::error_code absent;
    if (name.ends_with(ending) &&
        fs::file_size(name.substr(0, name.rfind(ending)) + twin, absent) > 0 && !absent) {
      return true;
    }
  }
  return false;
}

void read_if_capture(const fs::path& file, const LoadOptions& options, Trace& trace) {
  try {
    read_file(file, options, trace);
  } catch (const Foreign&) {
    return;
  } catch (const Error& error) {
    trace.warnings.push_back(fmt::format("skipped {:?}: {}", file.string(), error.what()));
  }
}

// A folder's own files or, if it has no capture, those of its last subfolder that has: TensorBoard
// keeps each run in plugins/profile/<date>. Subfolders that are named for ranks are all read.
bool read_folder(const fs::path& top, const LoadOptions& options, Trace& trace) {
  const std::size_t before = trace.sources.size();
  const auto is_a_ranks = [](const fs::path& folder) {
    return contains_any(lower_case(folder.filename().string()), {"rank", "worker", "node"});
  };
  for (std::vector<fs::path> pending{top}; !pending.empty();) {
    const fs::path folder = std::move(pending.back());
    pending.pop_back();
    const std::size_t siblings = pending.size();
    const std::size_t known = trace.sources.size();
    const std::set<fs::path> entries{fs::directory_iterator(folder), fs::directory_iterator()};

    for (const fs::path& entry : entries) {
      if (entry.filename().string().starts_with('.')) {
        continue;
      }
      if (fs::is_directory(fs::symlink_status(entry))) {
        pending.push_back(entry);
      } else if (fs::is_regular_file(entry) && !has_better_twin(entry)) {
        read_if_capture(entry, options, trace);
      }
    }
    // A rank's subfolders, such as its earlier runs, must not hide the ranks beside it.
    if (trace.sources.size() > known && folder != top && is_a_ranks(folder)) {
      pending.resize(siblings);
    }
    if (trace.sources.size() > before && (pending.empty() || !is_a_ranks(pending.back()))) {
      if (folder != top && !is_a_ranks(folder)) {
        trace.warnings.push_back(fmt::format("read {:?}, the last folder with a capture in {:?}",
                                             folder.string(), top.string()));
      }
      return true;
    }
  }
  return trace.sources.size() > before;
}

void read_path(const fs::path& path, const LoadOptions& options, Trace& trace) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    read_file(path, options, trace);
  } else if (const std::size_t warned = trace.warnings.size(); !read_folder(path, options, trace)) {
    throw Foreign(
        trace.warnings.size() > warned
            ? fmt::format("it holds no capture that can be read ({})", trace.warnings.back())
            : "it holds no capture");
  }
}

// Timelines can only be ranks of one job: two recordings of one rank have no time in common.
void order_ranks(Trace& trace) {
  std::ranges::stable_sort(trace.timelines, {}, &Timeline::rank);
  const auto same_rank = std::ranges::adjacent_find(trace.timelines, {}, &Timeline::rank);
  if (same_rank != trace.timelines.end()) {
    trace.warnings.push_back(fmt::format(
        "{:?} and {:?} are both timelines, and are taken as ranks of one job though they do not "
        "say so; if they are separate runs, analyze each alone",
        same_rank->file, std::next(same_rank)->file));
  }
}

}  // namespace

Trace load(const std::vector<fs::path>& paths, const LoadOptions& options) {
  Trace trace;
  std::set<fs::path> seen;
  for (const fs::path& path : paths) {
    const auto refusal = [&](std::string_view cause) {
      return fmt::format("cannot analyze {:?}: {}", path.string(), cause);
    };
    try {
      const bool twin_is_named =
          path.string().ends_with(".trace.json.gz") && has_better_twin(path) &&
          std::ranges::any_of(paths, [&](const fs::path& other) {
            return other.string() ==
                   path.string().substr(0, path.string().rfind(".trace.json.gz")) + ".xplane.pb";
          });
      if (!twin_is_named && seen.insert(fs::absolute(path).lexically_normal()).second) {
        read_path(path, options, trace);
      }
    } catch (const Foreign& error) {
      throw UsageError(
          refusal(fmt::format("{}; give a recording, a PyTorch, JAX or TensorFlow trace, an Nsight "
                              "report or export, or an "
                              "nvidia-smi log",
                              error.what())));
    } catch (const Error& error) {
      throw UsageError(refusal(error.what()));
    } catch (const fs::filesystem_error& error) {
      throw UsageError(refusal(lower_case(error.code().message())));
    } catch (const std::bad_alloc&) {
      throw UsageError(refusal(kDoesNotFit));
    }
  }
  order_ranks(trace);
  return trace;
}

}  // namespace gpuscope::trace
