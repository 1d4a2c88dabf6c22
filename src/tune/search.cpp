#include "tune/search.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "tune/choice.hpp"
#include "tune/verdict.hpp"

namespace gpuscope::tune {
namespace {

constexpr std::size_t kMostRunsOfATrial = 3;
constexpr std::size_t kLeastTurns = 2;
constexpr std::size_t kMostTurns = 5;
// Of torch.compile, for planning: from nothing, and from its cache.
constexpr double kCompilingS = 30;
constexpr double kCachedCompilingS = 15;

// The runs of the program with the same changes.
struct Series {
  Selection changes;
  Timings timings;
  Measured first;
  double wall_s = 0;  // Of the latest.
};

class Search {
 public:
  Search(const Plan& plan, const Runner& runner)
      : plan_(&plan), runner_(&runner), chooser_(plan.changes) {}

  Tuning run() {
    while (const Change* const change = chooser_.next(best_.changes, speedup_so_far())) {
      const Trial& trial = tuning_.trials.emplace_back(try_change(*change));
      runner_->on_trial(trial);
    }
    if (!best_.changes.empty()) {
      confirm();
    }
    tuning_.kept = names_of(best_.changes);
    return tuning_;
  }

 private:
  double speedup_so_far() const {
    return best_.changes.empty() ? 1 : mean_step_s(original_.timings) / mean_step_s(best_.timings);
  }

  Speedup speedup_between(const Timings& before, const Timings& after) const {
    std::vector<Timings> all;
    all.reserve(all_timings_.size());
    for (const auto& [names, timings] : all_timings_) {
      all.push_back(timings);
    }
    return speedup_of(before, after, all);
  }

  // Adds a run to the series. It may take all of the budget but `reserved_s`.
  Attempt measure(Series& series, const std::string& purpose, double reserved_s,
                  double perturbation = 0) {
    constexpr double kLongestCompilingS = 600;
    const double left_s = runner_->left_s() - reserved_s;
    // Beyond this it is taken to hang.
    const double patience_s =
        series.changes.empty() && series.timings.empty()
            ? left_s
            : 20 + 3 * original_.wall_s + (compiles(series.changes) ? kLongestCompilingS : 0);
    Attempt attempt =
        runner_->run({series.changes, perturbation, std::min(left_s, patience_s), purpose});
    if (attempt.measured) {
      series.first = series.timings.empty() ? *attempt.measured : series.first;
      series.timings.push_back(attempt.measured->timing);
      series.wall_s = attempt.wall_s;
      all_timings_[names_of(series.changes)].push_back(attempt.measured->timing);
    } else if (runner_->left_s() <= 0 || (attempt.reached_limit && left_s <= patience_s)) {
      tuning_.stopped_by = "budget";
      attempt.measured = Missing{"was stopped before it had been timed"};
    }
    return attempt;
  }

  bool has_time_for(double seconds) {
    if (runner_->left_s() <= seconds) {
      tuning_.stopped_by = "budget";
    }
    return runner_->left_s() > seconds;
  }

  double turn_s() const {
    return original_.wall_s + std::min(best_.wall_s, original_.wall_s + kCachedCompilingS);
  }
  double reserved_for_turns_s() const { return best_.changes.empty() ? 0 : kLeastTurns * turn_s(); }

  // False if the time ran out.
  bool measure_original() {
    if (!has_time_for(0)) {
      return false;
    }
    const Attempt first = measure(original_, "timing the original", 0);
    if (!first.measured && tuning_.stopped_by) {
      return false;
    }
    if (!first.measured) {
      throw UsageError(
          fmt::format("the program's second run {}; tune needs one that runs alike "
                      "each time",
                      first.measured.reason()));
    }
    const Results& results = original_.first.results;
    spread_ = {plan_->roundoff,
               difference_of(plan_->results, results),
               {},
               original_.first.draws_random_numbers};
    if (has_time_for(original_.wall_s)) {
      const Attempt second = measure(original_, "timing the original again", 0, plan_->roundoff);
      spread_.perturbed =
          second.measured ? difference_of(results, second.measured->results) : Difference{};
    }
    best_ = original_;
    describe_original();
    return true;
  }

  void describe_original() {
    Original& original = tuning_.original;
    original.step_ms = 1e3 * mean_step_s(original_.timings);
    original.peak_memory_bytes = original_.first.peak_memory_bytes;
    original.draws_random_numbers = spread_.draws_random_numbers;
    const bool has_losses = !original_.first.results.losses.empty();
    if (const auto noise = has_losses ? spread_.repeated.losses : spread_.repeated.outputs) {
      original.compared = has_losses ? "losses" : "outputs";
      original.noise = noise;
    }
  }

  std::optional<std::string> why_not_to_try(const Change& change) {
    if (change.obstacle) {
      return change.obstacle;
    }
    if ((original_.timings.empty() && !measure_original()) ||
        !has_time_for(reserved_for_turns_s() + best_.wall_s +
                      (change.compiles ? kCompilingS : 0))) {
      return "no time was left";
    }
    if (const std::optional<std::int64_t> steps = plan_->planned_steps;
        change.compiles && steps &&
        static_cast<double>(*steps) * mean_step_s(best_.timings) < kCachedCompilingS) {
      return fmt::format("the program's {} take less time than compiling", counted(*steps, "step"));
    }
    return std::nullopt;
  }

  Trial try_change(const Change& change) {
    const Selection additions = chooser_.additions(change, best_.changes);
    Trial trial{change.name, change.title, names_of(best_.changes), change.places};
    trial.gain.lowers_precision = change.lowers_precision();
    for (const auto& [name, brought] : additions) {
      if (brought != &change) {
        trial.change += "+" + name;
        trial.title += "; " + as_clause(brought->title);
        trial.places.insert(trial.places.end(), brought->places.begin(), brought->places.end());
      }
    }
    if (const std::optional<std::string> obstacle = why_not_to_try(change)) {
      trial.reason = "not tried, as " + *obstacle;
      return trial;
    }
    Series series{combined(best_.changes, additions)};
    Speedup speedup;
    while (series.timings.empty() || (is_undecided(speedup) && trial.gain.agrees != false &&
                                      series.timings.size() < kMostRunsOfATrial &&
                                      runner_->left_s() > reserved_for_turns_s() + series.wall_s)) {
      const Attempt attempt = measure(series, "trying " + trial.change, reserved_for_turns_s());
      if (!attempt.measured) {
        trial.reason = "the run " + attempt.measured.reason();
        return trial;
      }
      speedup = speedup_between(best_.timings, series.timings);
      set_results(trial.gain, best_, series.first, largest_effect(additions));
    }
    set_speedup(trial.gain, speedup, mean_step_s(best_.timings), added_one_time_s(best_, series));
    if (const std::optional<std::string> fault =
            why_not_to_keep(trial.gain, additions, plan_->planned_steps)) {
      trial.reason = *fault;
      if (!is_proved(speedup) && trial.gain.agrees != false) {
        chooser_.allow_retry(change);
      }
      return trial;
    }
    keep(trial, additions, series);
    return trial;
  }

  void set_results(Gain& gain, const Series& base, const Measured& measured, Effect effect) const {
    const Agreement agreement = judge_results(base.first.results, measured.results, spread_, effect,
                                              largest_effect(base.changes));
    gain.agrees = agreement.agrees;
    gain.error =
        agreement.error && std::isfinite(*agreement.error) ? agreement.error : std::nullopt;
    gain.peak_memory_bytes = measured.peak_memory_bytes;
  }

  static double added_one_time_s(const Series& before, const Series& after) {
    return after.first.one_time_s.value_or(0) - before.first.one_time_s.value_or(0);
  }

  void keep(Trial& trial, const Selection& additions, const Series& series) {
    for (const auto& [name, change] : additions) {
      for (Trial& earlier : tuning_.trials) {
        if (earlier.kept && std::ranges::count(change->replaces, earlier.change) > 0) {
          earlier.kept = false;
          earlier.reason = fmt::format("its place was taken by {}", name);
        }
      }
    }
    trial.kept = true;
    trial.reason = reason_for_keeping(trial.gain);
    best_ = series;
    // Later runs find the compiler's cache filled.
    one_time_s_ = std::max(one_time_s_, added_one_time_s(original_, series));
  }

  bool needs_a_turn(const Timings& before, const Timings& after) const {
    constexpr double kWantedFactor = 1.08;
    constexpr double kMostRefiningS = 120;
    if (after.size() < kLeastTurns || after.size() >= kMostTurns) {
      return after.size() < kLeastTurns;
    }
    const Speedup speedup = speedup_between(before, after);
    const bool has_time = static_cast<double>(after.size() + 1) * turn_s() <= kMostRefiningS;
    return is_undecided(speedup) ||
           (is_proved(speedup) && speedup.high > kWantedFactor * speedup.value && has_time);
  }

  // With new runs alone, since a trial may have won by luck.
  void confirm() {
    Series before{original_.changes};
    Series after{best_.changes};
    std::optional<std::string> fault;
    Gain gain{.lowers_precision = largest_effect(best_.changes) >= Effect::tf32};
    set_results(gain, original_, best_.first, largest_effect(best_.changes));
    while (gain.agrees != false && needs_a_turn(before.timings, after.timings) &&
           has_time_for(turn_s()) && measure(before, "confirming: the original", 0).measured) {
      const Attempt attempt = measure(after, "confirming: with the changes", 0);
      if (!attempt.measured) {
        const bool was_stopped = attempt.reached_limit || runner_->left_s() <= 0;
        fault = was_stopped && tuning_.stopped_by
                    ? std::nullopt
                    : std::optional("a run " + attempt.measured.reason());
        break;
      }
      set_results(gain, original_, *attempt.measured, largest_effect(best_.changes));
    }
    // The first run compiled, which can take more memory than any later one.
    gain.peak_memory_bytes = std::max(gain.peak_memory_bytes, best_.first.peak_memory_bytes);
    tuning_.confirmed = after.timings.size() >= kLeastTurns;
    const Timings& originals = (tuning_.confirmed ? before : original_).timings;
    set_speedup(gain, speedup_between(originals, (tuning_.confirmed ? after : best_).timings),
                mean_step_s(originals), one_time_s_);
    tuning_.original.step_ms = 1e3 * mean_step_s(originals);
    fault = fault ? fault : why_not_to_keep(gain, best_.changes, plan_->planned_steps);
    if (fault) {
      drop_all(*fault);
    } else {
      tuning_.gain = gain;
    }
  }

  void drop_all(const std::string& fault) {
    for (Trial& trial : tuning_.trials) {
      if (std::exchange(trial.kept, false)) {
        trial.reason = "it failed the confirmation: " + fault;
      }
    }
    best_ = original_;
    tuning_.confirmed = false;
  }

  const Plan* plan_;
  const Runner* runner_;
  Chooser chooser_;
  Series original_;
  Series best_;
  Spread spread_;
  double one_time_s_ = 0;
  std::map<std::vector<std::string>, Timings> all_timings_;
  Tuning tuning_;
};

}  // namespace

Tuning search(const Plan& plan, const Runner& runner) { return Search(plan, runner).run(); }

}  // namespace gpuscope::tune
