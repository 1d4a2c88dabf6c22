#include "profiler/launcher/marked_window.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.hpp"

namespace gpuscope::launcher {

void MarkedWindow::read(const recording::Record& record) {
  if (record.kind == recording::Kind::process && record[1] > 0) {
    ranks_[record.process] = record[1] - 1;
  } else if (record.kind == recording::Kind::marked) {
    marked_.insert(record.process);
  }
}

std::vector<std::string> MarkedWindow::unmarked_ranks() const {
  std::set<std::int64_t> left;
  for (const auto& [process, rank] : ranks_) {
    if (!stopped_->contains(process)) {
      left.insert(rank);
    }
  }
  // A rank's workers inherit its number.
  for (const auto& [process, rank] : ranks_) {
    if (marked_.contains(process)) {
      left.erase(rank);
    }
  }
  std::vector<std::string> numbers(left.size());
  std::ranges::transform(left, numbers.begin(), [](std::int64_t x) { return std::to_string(x); });
  return numbers;
}

bool MarkedWindow::has_ended(std::int64_t now_ns) {
  if (marked_.empty() || !std::ranges::includes(*stopped_, marked_)) {
    last_open_ns_ = now_ns;
    return false;
  }
  return unmarked_ranks().empty() || now_ns - last_open_ns_ >= longest_lag_ns_;
}

std::optional<std::string> MarkedWindow::warning() const {
  const std::vector<std::string> left = unmarked_ranks();
  if (left.empty()) {
    return std::nullopt;
  }
  return fmt::format(
      "{} {} had not called cudaProfilerStart when the recording ended, and {} not in it",
      left.size() == 1 ? "rank" : "ranks", list_words(left, "and"),
      left.size() == 1 ? "is" : "are");
}

}  // namespace gpuscope::launcher
