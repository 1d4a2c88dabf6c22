#include "tune/tune.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/compare/runs.hpp"
#include "base/os/clock.hpp"
#include "base/os/process.hpp"
#include "base/text.hpp"
#include "tune/patcher.hpp"
#include "tune/sandbox/sandbox.hpp"
#include "tune/search.hpp"
#include "tune/variables.hpp"

namespace gpuscope::tune {
namespace {

// Of steady steps: for a diagnosis, which also takes their shapes, and for a time.
constexpr double kSurveyedS = 2;
constexpr double kTimedS = 1;

std::map<std::string, std::string> own_performance_variables() {
  std::map<std::string, std::string> values;
  for (const std::string& name : performance_variables()) {
    if (const std::optional<std::string> value = os::environment_variable(name.c_str())) {
      values.emplace(name, *value);
    }
  }
  return values;
}

// `compare` knows when the steps of two recordings are not the same steps.
Maybe<Measured> measured_by_recording(const analysis::Diagnosis& original,
                                      const analysis::Diagnosis& diagnosis) {
  const compare::RunComparison comparison =
      compare::compare_runs({"original", original}, {"trial", diagnosis}, {});
  if (!comparison.speedup || !comparison.before.step_ms) {
    return Missing{"gave no steps that match the original's"};
  }
  const double width =
      std::log(comparison.speedup_high.value_or(*comparison.speedup) / *comparison.speedup);
  const double step_ms =
      *comparison.before.step_ms / static_cast<double>(comparison.before.steps_joined);
  return Measured{
      .timing{step_ms / 1e3 / *comparison.speedup, width / 2},
      .peak_memory_bytes = diagnosis.memory ? diagnosis.memory->peak_bytes : std::nullopt};
}

class Tuner {
 public:
  explicit Tuner(const Options& options)
      : options_(&options),
        launcher_(options.command, options.has_network, options.diagnose,
                  {[this] { options_->on_progress(purpose_); }, options.on_hang_notice}) {}

  Tuned run() {
    profile();
    const Plan plan = make_plan();
    Tuned tuned{search(plan, {[this](const Request& request) { return attempt(request); },
                              [this] { return left_s(); }, options_->on_trial})};
    Tuning& tuning = tuned.tuning;
    Selection kept;
    for (const Change& change : plan.changes) {
      if (std::ranges::count(tuning.kept, change.name) > 0) {
        kept.emplace(change.name, &change);
      }
    }
    if (patcher_ && !kept.empty()) {
      const Patch& patch = *patcher_->patch_of(kept);
      tuned.diff = patch.diff;
      tuning.patch = {.folder = patch.root};
    } else {
      for (const auto& [name, value] : variables_of(kept)) {
        tuning.variables.push_back({name, value});
      }
    }
    if (!kept.empty() && !tuning.stopped_by) {
      tuning.tuned_diagnosis = profile_with(kept);
    }
    tuning.exact = options_->exact;
    if (tuning.stopped_by && os::stop_signal() != 0) {
      tuning.stopped_by = "signal";
    }
    tuning.original.steps_counted_by = survey_ ? split(survey_->marker, " ").front() : "recording";
    tuning.runs = runs_;
    tuning.seconds = os::monotonic_s() - start_s_;
    tuning.warnings.assign(warnings_.begin(), warnings_.end());
    tuning.diagnosis = diagnosis_;
    return tuned;
  }

 private:
  double left_s() const {
    return os::stop_signal() != 0 ? 0 : start_s_ + options_->budget_s - os::monotonic_s();
  }

  Launched launch(const Launch& how, const std::string& purpose) {
    purpose_ = fmt::format("Run {}: {}", ++runs_, purpose);
    Launched launched = launcher_.launch(how);
    for (const std::string& fault :
         launched.report ? launched.report->faults : std::vector<std::string>{}) {
      warnings_.insert(fmt::format("gpuscope's own code in the program met {}", fault));
    }
    return launched;
  }

  void profile() {
    Launched first = launch(
        {.trial = TrialSettings{.least_s = kSurveyedS}, .is_recorded = true, .limit_s = left_s()},
        "profiling the original");
    if (first.reached_limit && first.failure) {
      throw UsageError(
          "the budget ended before the program had made enough steady steps; give a larger "
          "--budget, if it has a loop");
    }
    if (first.failure) {
      const bool needs_network =
          first.wanted_network ||
          contains_any(first.last_output, {"HF_HUB_OFFLINE", "offline mode"});
      throw ProgramFailed(
          fmt::format("the program {} before any change was tried{}", *first.failure,
                      needs_network && !options_->has_network
                          ? "; it wanted the network, which --network permits"
                          : ""),
          os::stop_signal() == 0 ? first.last_output : "");
    }
    if (!first.diagnosis || first.diagnosis->kernels.empty()) {
      throw UsageError(
          "the program ran no kernel on a GPU, so there is nothing to tune; `gpuscope profile` "
          "says why");
    }
    if (!first.report && !first.diagnosis->step) {
      throw UsageError(
          "the program has no loop whose steps could be timed; let it repeat its work ten times or "
          "more");
    }
    diagnosis_ = std::move(*first.diagnosis);
    survey_ = std::move(first.report);
    if (diagnosis_.other_processes && diagnosis_.other_processes->were_busy == true) {
      warnings_.insert(
          "another process was using the card, so these times may not hold without it");
    }
  }

  Plan make_plan() {
    Plan plan;
    std::map<std::string, std::string> values = own_performance_variables();
    if (survey_ && !survey_->survey.is_null()) {
      const Json& facts = survey_->survey;
      plan.results = survey_->results;
      plan.roundoff = roundoff_of(facts.at("precision").get<std::string>());
      if (survey_->marker == "optimizer") {
        JsonReader{&facts}("planned_steps", plan.planned_steps);
      }
      patcher_.emplace(facts, diagnosis_, launcher_.folder());
      if (const Maybe<std::vector<Change>> changes = patcher_->changes()) {
        plan.changes = *changes;
        facts.at("variables").get_to(values);
        values.erase("OMP_NUM_THREADS");  // The script has a change of its own for the threads.
      } else {
        warnings_.insert(fmt::format("only variables were tried, as {}", changes.reason()));
        patcher_.reset();
      }
    } else {
      warnings_.insert(
          "only variables were tried, and no results were compared, as no PyTorch model or "
          "optimizer was seen in the loop");
    }
    std::ranges::move(variable_changes(values, diagnosis_), std::back_inserter(plan.changes));
    std::erase_if(plan.changes, [&](const Change& change) {
      return options_->exact && change.lowers_precision();
    });
    return plan;
  }

  // A trial runs the very patch that would be handed over.
  Maybe<Launch> launch_of(const Request& request) {
    Launch how{.is_recorded = !survey_, .limit_s = request.limit_s};
    if (survey_) {
      how.trial = {survey_->marker, kTimedS, reference_.first, std::ssize(reference_.times_s),
                   request.perturbation};
    }
    if (!patcher_) {
      how.variables = variables_of(request.changes);
    } else if (!request.changes.empty()) {
      const Maybe<Patch>& patch = patcher_->patch_of(request.changes);
      if (!patch) {
        return Missing{"could not be made, as " + patch.reason()};
      }
      how.files = patch->files;
    }
    return how;
  }

  Attempt attempt(const Request& request) {
    const Maybe<Launch> how = launch_of(request);
    if (!how) {
      return {Missing{how.reason()}};
    }
    const Launched launched = launch(*how, request.purpose);
    if (!request.changes.empty() && !launched.failure) {
      changed_wall_s_ = launched.wall_s;
      // Each of these runs is recorded, and the last is of what was kept.
      last_diagnosis_ = launched.diagnosis;
    }
    return {measured_in(launched), launched.wall_s, launched.reached_limit};
  }

  // For what changed by line and operator. Its failure takes nothing from what was proved.
  std::optional<analysis::Diagnosis> profile_with(const Selection& kept) {
    if (last_diagnosis_ || left_s() < 2 * changed_wall_s_) {
      return last_diagnosis_;
    }
    Launch how = *launch_of({kept, 0, std::min(left_s(), 20 + 3 * changed_wall_s_)});
    how.is_recorded = true;
    if (how.trial) {
      how.trial->least_s = kSurveyedS;
    }
    const Launched launched = launch(how, "profiling with the changes");
    return launched.failure ? std::nullopt : launched.diagnosis;
  }

  Maybe<Measured> measured_in(const Launched& launched) {
    if (launched.failure) {
      return Missing{*launched.failure};
    }
    if (launched.diagnosis) {
      return measured_by_recording(diagnosis_, *launched.diagnosis);
    }
    const std::optional<TrialReport>& report = launched.report;
    if (!report || report->steps.times_s.empty()) {
      return Missing{"ended before enough steps were timed"};
    }
    if (reference_.times_s.empty()) {
      reference_ = report->steps;
    }
    return Measured{timing_of(report->steps, reference_), report->results,
                    report->draws_random_numbers, report->one_time_s, report->peak_bytes};
  }

  const Options* options_;
  double start_s_ = os::monotonic_s();
  std::string purpose_;
  Launcher launcher_;
  analysis::Diagnosis diagnosis_;
  std::optional<TrialReport> survey_;
  std::optional<Patcher> patcher_;
  Steps reference_;  // Of the original's first timed run.
  double changed_wall_s_ = 0;
  std::optional<analysis::Diagnosis> last_diagnosis_;
  std::int64_t runs_ = 0;
  std::set<std::string> warnings_;
};

}  // namespace

Tuned tune(const Options& options) {
  os::find_program(options.command.front());
  require_sandbox();
  return Tuner(options).run();
}

}  // namespace gpuscope::tune
