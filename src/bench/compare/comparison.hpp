#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/result.hpp"

// Two runs of the benchmark, figure by figure. docs/compare.md has the method.
namespace gpuscope::compare {

enum class Change : std::uint8_t { same, better, worse };

std::string name_of(Change change);

// Follows a case's id in that of its rate under the power limit.
inline constexpr std::string_view kSustainedEnding = ".sustained";

struct Figure {
  std::string id;
  std::string unit;
  bool higher_is_better = true;
  double before = 0;
  double after = 0;
  double ratio = 0;  // After over before.
  double ratio_low = 0;
  double ratio_high = 0;
  Change verdict = Change::same;
  double regression = 0;  // The share by which it got worse; negative if it got better.
  // The same at the far end of the runs' own intervals, where those are wider than is usual.
  std::optional<double> regression_at_worst;
  bool is_revised = false;  // The two versions of gpuscope run it differently.
};

struct LeftOut {
  std::string id;
  std::string reason;
};

struct Difference {
  std::string what;
  std::string before;
  std::string after;
};

struct Gate {
  double max_regression = 0;
  std::vector<std::string> failures;
  std::vector<std::string> unjudged;  // What could not be judged.

  bool has_passed() const { return failures.empty() && unjudged.empty(); }
};

struct Comparison {
  std::string before;  // The files.
  std::string after;
  std::vector<Difference> differences;
  std::vector<Figure> figures;
  std::vector<LeftOut> not_compared;
  std::vector<std::string> warnings;
  std::optional<Gate> gate;
};

struct Options {
  std::vector<std::string> only;  // Sections. None means all.
  std::vector<std::string> skip;
  std::optional<double> max_regression;
};

Comparison compare_runs(const bench::BenchResult& before, const bench::BenchResult& after,
                        const Options& options);

// What about the two systems and their settings differs, as far as both reports tell.
std::vector<Difference> differences_of(const bench::BenchResult& before,
                                       const bench::BenchResult& after);

// Whether two figures of one case are of the same sizes, as far as both reports tell.
bool same_work(const bench::Case& one, const bench::Case& other);

}  // namespace gpuscope::compare
