#include "bench/fleet/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>

#include "base/text.hpp"
#include "bench/fleet/causes.hpp"
#include "bench/fleet/collective_results.hpp"
#include "bench/fleet/commonest.hpp"
#include "measure/statistics.hpp"

namespace gpuscope::fleet {
namespace {

// Chance alone puts one normal value in a billion this far out, so a million figures accuse no one.
constexpr double kDeviations = 6;
// Healthy cards differ by this much, however alike a few of them happen to be.
constexpr double kLeastShortfall = 0.05;
// Beyond this, finding no outlier is little comfort.
constexpr double kWideLimit = 0.2;
// And beyond this it is none: half of the cards may be the slow ones.
constexpr double kUselessLimit = 1.0 / 3;

// Whatever else runs on a host moves any one figure of its CPU by tens of percent, and a few CPUs
// cannot show by how much. Another process on the core takes half, and takes it from every figure.
constexpr std::size_t kFewestCpusWithSpread = 16;
constexpr double kShortfallAmongFewCpus = 0.25;

struct Entry {
  std::size_t member;
  const Figure* figure;
};

// A card that was measured twice counts once, by its later run.
std::size_t drop_earlier_runs(std::vector<FleetDevice>& devices) {
  std::map<std::pair<std::string, std::string>, const FleetDevice*> latest;
  for (const FleetDevice& one : devices) {
    if (one.uuid) {
      const FleetDevice*& known = latest[{*one.uuid, one.model}];
      known = known == nullptr || one.start_time >= known->start_time ? &one : known;
    }
  }
  std::set<std::string> earlier;
  for (const FleetDevice& one : devices) {
    if (one.uuid && latest.at({*one.uuid, one.model}) != &one) {
      earlier.insert(one.source);
    }
  }
  return std::erase_if(devices,
                       [&](const FleetDevice& one) { return earlier.contains(one.source); });
}

// In logarithms, where a time and its rate give the same answer.
Distribution distribution_of(const std::vector<Entry>& entries, bool of_few_cpus) {
  constexpr double kDeviationsPerMedianDistance = 1.4826;
  const Figure& first = *entries.front().figure;
  std::vector<double> values;
  values.reserve(entries.size());
  for (const Entry& entry : entries) {
    values.push_back(entry.figure->value);
  }
  Distribution one{.figure = first.id,
                   .workload = first.workload,
                   .unit = first.unit,
                   .higher_is_better = first.higher_is_better,
                   .count = values.size(),
                   .min = std::ranges::min(values),
                   .median = measure::median(values),
                   .max = std::ranges::max(values)};
  for (double& value : values) {
    value = std::abs(std::log(value / one.median));
  }
  one.spread = kDeviationsPerMedianDistance * measure::median(values);
  if (first.decides && one.count >= kFewestJudged) {
    const double speed = of_few_cpus
                             ? 1 - kShortfallAmongFewCpus
                             : std::min(1 - kLeastShortfall, std::exp(-kDeviations * one.spread));
    one.limit = one.higher_is_better ? one.median * speed : one.median / speed;
  }
  return one;
}

class Summarizer {
 public:
  explicit Summarizer(Gathered gathered)
      : devices_(std::move(gathered.devices)),
        fleet_{.missing = std::move(gathered.missing), .warnings = std::move(gathered.warnings)} {}

  Fleet run() {
    if (const std::size_t dropped = drop_earlier_runs(devices_); dropped > 0) {
      fleet_.warnings.push_back(fmt::format("left out {} of cards that have a later one",
                                            counted(static_cast<std::int64_t>(dropped), "report")));
    }
    slow_.resize(devices_.size());
    for (const FleetDevice& one : devices_) {
      fleet_.members.push_back(
          {one.source, one.host, one.device, one.uuid, 0, one.status, one.problems});
      fleet_.members.back().rank = one.place ? std::optional(one.place->rank) : std::nullopt;
      fleet_.members.back().missing_evidence = one.missing_evidence;
    }
    std::vector<GroupBaseline> baselines;
    for (const std::vector<std::size_t>& members : groups()) {
      baselines.push_back(add_group(members));
    }
    name_outliers(baselines);
    fleet_.collective_results = collective_results_of(devices_);
    return std::move(fleet_);
  }

 private:
  // Largest first. A slice of a card, or a CPU with fewer cores to use, is another model.
  std::vector<std::vector<std::size_t>> groups() const {
    std::map<std::pair<std::string, int>, std::vector<std::size_t>> by_model;
    for (std::size_t at = 0; at < devices_.size(); ++at) {
      by_model[{devices_[at].model, devices_[at].processors}].push_back(at);
    }
    std::vector<std::vector<std::size_t>> all;
    all.reserve(by_model.size());
    for (auto& [model, members] : by_model) {
      all.push_back(std::move(members));
    }
    std::ranges::stable_sort(all, std::greater{}, &std::vector<std::size_t>::size);
    return all;
  }

  std::string model_of(const FleetDevice& fleet_device) const {
    const bool has_namesake = std::ranges::any_of(devices_, [&](const FleetDevice& other) {
      return other.model == fleet_device.model && other.processors != fleet_device.processors;
    });
    return has_namesake
               ? fmt::format("{}, with {}", fleet_device.model,
                             counted(fleet_device.processors,
                                     fleet_device.device == "cpu" ? "thread" : "multiprocessor"))
               : fleet_device.model;
  }

  GroupBaseline add_group(const std::vector<std::size_t>& members) {
    Group group{.model = model_of(devices_[members.front()]), .count = members.size()};
    std::vector<const FleetDevice*> peers;
    std::vector<std::vector<Entry>> figures;  // In the order in which they ran.
    std::unordered_map<std::string_view, std::size_t> places;
    for (const std::size_t member : members) {
      fleet_.members[member].group = fleet_.groups.size();
      for (const Figure& figure : peers.emplace_back(&devices_[member])->figures) {
        const std::size_t place = places.try_emplace(figure.id, figures.size()).first->second;
        figures.resize(places.size());
        figures[place].push_back({member, &figure});
      }
    }
    const bool are_few_cpus =
        peers.front()->device == "cpu" && peers.size() < kFewestCpusWithSpread;
    GroupBaseline baseline = baseline_of(peers);
    std::set<std::size_t> unlike;
    for (std::vector<Entry>& entries : figures) {
      const auto kind_of = [](const Entry& entry) {
        return std::tie(entry.figure->workload, entry.figure->revision, entry.figure->unit,
                        entry.figure->higher_is_better);
      };
      const auto commonest_kind = commonest(entries, kind_of);
      std::erase_if(entries, [&](const Entry& entry) {
        return kind_of(entry) != commonest_kind && (unlike.insert(entry.member), true);
      });
      rank(entries, group.figures.emplace_back(distribution_of(entries, are_few_cpus)), baseline);
    }
    warn_of_gaps(group, members, unlike);
    note_lost_figures(group, members);
    if (are_few_cpus) {
      excuse_passing_slowness(group, members, baseline);
    } else {
      warn_of_wide_limits(group, members);
    }
    fleet_.groups.push_back(std::move(group));
    return baseline;
  }

  void rank(const std::vector<Entry>& entries, const Distribution& all,
            const GroupBaseline& baseline) {
    for (const auto& [at, figure] : entries) {
      Member& member = fleet_.members[at];
      member.figures[figure->id] = figure->value;
      if (!all.limit) {
        continue;
      }
      const double standing = all.standing_of(figure->value);
      member.standing = std::min(standing, member.standing.value_or(standing));
      // With its cause in sight, a figure need not stand out of the spread.
      const double limit = has_core_contention(devices_[at], baseline)
                               ? -kLeastShortfall
                               : all.standing_of(*all.limit);
      // A figure so unsure that it may be the median is no evidence.
      if (standing < limit && all.standing_of(figure->at_best) < 0) {
        slow_[at].push_back({figure->id, figure->value, all.median, figure->unit, standing});
      }
    }
  }

  // A figure that most of its group has, and it has not, may be the one that would have named it.
  void note_lost_figures(const Group& group, const std::vector<std::size_t>& members) {
    for (const Distribution& figure : group.figures) {
      // A card that is alone in its machine has no figures with others.
      if (!figure.limit || 2 * figure.count <= members.size() ||
          figure.figure.starts_with("interconnect.") || figure.figure.starts_with("together.")) {
        continue;
      }
      for (const std::size_t at : members) {
        Member& member = fleet_.members[at];
        if (!member.missing_evidence && !member.figures.contains(figure.figure)) {
          member.missing_evidence = fmt::format(
              "{} is missing or of another size, unlike in most reports of its model; measure "
              "that card again as the others were",
              figure.figure);
        }
      }
    }
  }

  void excuse_passing_slowness(const Group& group, const std::vector<std::size_t>& members,
                               const GroupBaseline& baseline) {
    for (const std::size_t member : members) {
      const auto judged = std::ranges::count_if(group.figures, [&](const Distribution& one) {
        return one.limit && fleet_.members[member].figures.contains(one.figure);
      });
      if (2 * std::ssize(slow_[member]) <= judged &&
          !has_core_contention(devices_[member], baseline)) {
        slow_[member].clear();
      }
    }
  }

  void warn_of_wide_limits(const Group& group, const std::vector<std::size_t>& members) {
    std::vector<double> limits;
    for (const Distribution& figure : group.figures) {
      if (figure.limit) {
        limits.push_back(-figure.standing_of(*figure.limit));
      }
    }
    if (!limits.empty() && measure::median(limits) > kWideLimit) {
      fleet_.warnings.push_back(fmt::format(
          "the figures of {} vary so much that one must be about {} slower to be named; measure "
          "again while the machines are idle",
          group.model, format_percent(measure::median(limits))));
      if (measure::median(limits) > kUselessLimit && devices_[members.front()].device != "cpu") {
        fleet_.members[members.front()].missing_evidence = fleet_.warnings.back();
      }
    }
  }

  void warn_of_gaps(const Group& group, const std::vector<std::size_t>& members,
                    const std::set<std::size_t>& unlike) {
    const auto unjudged = std::ranges::count_if(
        members, [&](std::size_t member) { return !fleet_.members[member].standing; });
    if (unjudged > 0) {
      fleet_.warnings.push_back(
          fmt::format("{} of {} could not be judged, since that needs the same figure of speed, "
                      "such as gemm's, from {} devices of one model",
                      counted(unjudged, "report"), group.model, kFewestJudged));
    }
    if (!unlike.empty()) {
      fleet_.warnings.push_back(fmt::format(
          "some figures were left out of {} of {}, such as {:?}: they are of other sizes than the "
          "rest's, as when memory runs short, or from another version of gpuscope",
          counted(std::ssize(unlike), "report"), group.model, devices_[*unlike.begin()].source));
    }
  }

  void name_outliers(const std::vector<GroupBaseline>& baselines) {
    std::map<std::string, std::pair<int, int>> slow_and_all;
    for (std::size_t at = 0; at < devices_.size(); ++at) {
      slow_and_all[devices_[at].host].first += slow_[at].empty() ? 0 : 1;
      ++slow_and_all[devices_[at].host].second;
    }
    for (std::size_t at = 0; at < devices_.size(); ++at) {
      if (slow_[at].empty()) {
        continue;
      }
      const FleetDevice& one = devices_[at];
      const auto [slow, all] = slow_and_all.at(one.host);
      std::ranges::stable_sort(slow_[at], {}, &SlowFigure::standing);
      fleet_.outliers.push_back({at, one.host, one.device, one.uuid, slow_[at],
                                 likely_cause(one, slow_[at], baselines[fleet_.members[at].group],
                                              all > 1 && slow == all),
                                 fleet_.members[at].rank});
    }
    std::ranges::stable_sort(fleet_.outliers, {},
                             [](const Outlier& one) { return one.figures.front().standing; });
  }

  std::vector<FleetDevice> devices_;
  Fleet fleet_;
  std::vector<std::vector<SlowFigure>> slow_;  // Of each member.
};

}  // namespace

Fleet summarize(Gathered gathered) { return Summarizer(std::move(gathered)).run(); }

bool passes_check(const Fleet& fleet) {
  return fleet.outliers.empty() && fleet.missing.empty() &&
         std::ranges::none_of(fleet.members, &Member::has_trouble);
}

std::optional<std::string> missing_evidence(const Fleet& fleet) {
  for (const Member& member : fleet.members) {
    if (member.missing_evidence) {
      return fmt::format("in {:?}, {}", member.source, *member.missing_evidence);
    }
  }
  return std::nullopt;
}

}  // namespace gpuscope::fleet
