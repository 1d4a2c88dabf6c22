#pragma once

#include <map>
#include <string>
#include <vector>

#include "tune/change.hpp"

// Which change to try next.
namespace gpuscope::tune {

class Chooser {
 public:
  explicit Chooser(const std::vector<Change>& changes) : changes_(&changes) {}

  // Null once there is none. `speedup` is that of `kept`. Those that compile come last, as they
  // take longest.
  const Change* next(const Selection& kept, double speedup);

  // It gained nothing, but may once the program is much faster than it was at its trial.
  void allow_retry(const Change& change);

  // The change, and those that it brings.
  Selection additions(const Change& change, const Selection& kept) const;

 private:
  struct Tried {
    double at_speedup = 1;
    int times = 0;
    bool may_be_retried = false;
  };

  bool is_due(const Change& change, const Selection& kept, double speedup) const;

  const std::vector<Change>* changes_;
  std::map<std::string, Tried> tried_;
};

// Without those that the additions replace.
Selection combined(Selection kept, const Selection& additions);

Effect largest_effect(const Selection& changes);

bool compiles(const Selection& changes);

std::vector<std::string> names_of(const Selection& changes);

}  // namespace gpuscope::tune
