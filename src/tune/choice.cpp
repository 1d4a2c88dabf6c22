#include "tune/choice.hpp"

#include <algorithm>

namespace gpuscope::tune {

bool Chooser::is_due(const Change& change, const Selection& kept, double speedup) const {
  // After such a gain, the bottleneck is likely to be another.
  constexpr double kLargeGain = 1.3;
  const auto is_kept = [&](const std::string& name) { return kept.contains(name); };
  // One that has not been tried may still take the place of the one that it would replace.
  const auto supersedes = [&](const auto& entry) {
    return std::ranges::count(entry.second->replaces, change.name) > 0 &&
           std::ranges::count(change.replaces, entry.first) == 0;
  };
  if (is_kept(change.name) || !std::ranges::all_of(change.needs, is_kept) ||
      std::ranges::any_of(kept, supersedes)) {
    return false;
  }
  if (const auto tried = tried_.find(change.name); tried != tried_.end()) {
    return tried->second.may_be_retried && speedup >= kLargeGain * tried->second.at_speedup;
  }
  return change.share * speedup >= change.least_share ||
         (change.may_be_hidden && speedup >= kLargeGain);
}

const Change* Chooser::next(const Selection& kept, double speedup) {
  const auto urgency = [](const Change& change) {
    return std::pair(!change.compiles, change.share);
  };
  const Change* best = nullptr;
  for (const Change& change : *changes_) {
    if (is_due(change, kept, speedup) && (best == nullptr || urgency(change) > urgency(*best))) {
      best = &change;
    }
  }
  if (best != nullptr) {
    Tried& tried = tried_[best->name];
    tried = {speedup, tried.times + 1};
  }
  return best;
}

void Chooser::allow_retry(const Change& change) {
  Tried& tried = tried_[change.name];
  tried.may_be_retried = change.may_be_hidden && tried.times == 1;
}

Selection Chooser::additions(const Change& change, const Selection& kept) const {
  Selection added{{change.name, &change}};
  for (const Change& other : *changes_) {
    if (std::ranges::count(change.brings, other.name) > 0 && !other.obstacle &&
        !kept.contains(other.name)) {
      added.emplace(other.name, &other);
    }
  }
  return added;
}

Selection combined(Selection kept, const Selection& additions) {
  for (const auto& [name, change] : additions) {
    for (const std::string& replaced : change->replaces) {
      kept.erase(replaced);
    }
    kept.emplace(name, change);
  }
  return kept;
}

Effect largest_effect(const Selection& changes) {
  Effect largest = Effect::none;
  for (const auto& [name, change] : changes) {
    largest = std::max(largest, change->effect);
  }
  return largest;
}

bool compiles(const Selection& changes) {
  return std::ranges::any_of(changes, [](const auto& entry) { return entry.second->compiles; });
}

std::vector<std::string> names_of(const Selection& changes) {
  std::vector<std::string> names;
  for (const auto& [name, change] : changes) {
    names.push_back(name);
  }
  return names;
}

}  // namespace gpuscope::tune
