#include "bench/health/problems.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "bench/system.hpp"
#include "support/text.hpp"

namespace gpuscope::bench {
namespace {

using Finding = std::optional<Problem>;

struct Evidence {
  const BenchResult* result;
  const System* system;
  const Card* card;
  bool slow;     // Some figure is below its range.
  bool cleared;  // Some figures have a range, and none is below it.
};

// The rank that meets such a fault need not be the one that has it.
bool involves_others(const Case& one) { return one.section == "interconnect"; }

Finding cases_with(const BenchResult& result, CaseStatus status, const std::string& cause,
                   const std::string& what, const std::string& remedy) {
  std::vector<std::string> ids;
  for (const Case& one : result.cases) {
    if (one.status == status && !involves_others(one)) {
      ids.push_back(one.id());
    }
  }
  if (ids.empty()) {
    return std::nullopt;
  }
  return Problem{cause, fmt::format("{} {}", list_words(ids, "and"), what), remedy};
}

Finding wrong_results(const Evidence& seen) {
  return cases_with(*seen.result, CaseStatus::wrong_result, "wrong-results", "gave wrong results",
                    "undo any overclock, and confirm with --burn 10m; until then, trust nothing "
                    "that this device computes");
}

Finding failures(const Evidence& seen) {
  return cases_with(*seen.result, CaseStatus::failed, "failure", "could not be finished",
                    "read the reason beside it, and look for Xid errors in dmesg");
}

Finding interconnect(const Evidence& seen) {
  std::vector<std::string> faults;
  for (const Case& one : seen.result->cases) {
    if (one.is_fault() && involves_others(one)) {
      faults.push_back(one.id() + (one.status == CaseStatus::failed ? " could not be finished"
                                                                    : " gave wrong results"));
    }
  }
  if (faults.empty()) {
    return std::nullopt;
  }
  return Problem{"interconnect", list_words(faults, "and"),
                 "the fault may be another device's, or a link's: read the case's reason, and "
                 "run again with NCCL_DEBUG=WARN, on half of the devices at a time"};
}

Finding ecc_errors(const Evidence& seen) {
  // A corrected error now and then is what ECC is for; a stream of them is a weak cell.
  constexpr std::int64_t kMostCorrectedInARun = 10;
  const auto& before = seen.system->ecc;
  const auto& latest = seen.result->afterwards.ecc ? seen.result->afterwards.ecc : before;
  if (!latest) {
    return std::nullopt;
  }
  std::vector<std::string> signs;
  if (latest->uncorrected > 0) {
    signs.push_back(fmt::format("{} uncorrected error{} since the driver loaded",
                                latest->uncorrected, latest->uncorrected == 1 ? "" : "s"));
  }
  // A saved report may hold any number, and no count is below 0.
  const auto corrected = [](const auto& ecc) { return std::max<std::int64_t>(0, ecc->corrected); };
  if (before && corrected(latest) - corrected(before) > kMostCorrectedInARun) {
    signs.push_back(
        fmt::format("{} corrected errors during the run", corrected(latest) - corrected(before)));
  }
  if (latest->repair_pending) {
    signs.emplace_back("a repair that waits for a reset");
  }
  if (latest->repair_failed) {
    signs.emplace_back("a repair that failed");
  }
  if (signs.empty()) {
    return std::nullopt;
  }
  return Problem{"ecc-errors", "the card's memory has " + list_words(signs, "and"),
                 "reset the card or reboot; if it comes back, have the card replaced"};
}

// By a part of the name, because GPU-ML-Bench spells the reasons in its own way.
bool throttled_by(const System& system, std::string_view word) {
  return system.throttle_reasons &&
         std::ranges::any_of(*system.throttle_reasons, [&](const std::string& reason) {
           return lower_case(reason).find(word) != std::string::npos;
         });
}

Finding heat(const Evidence& seen) {
  if (!throttled_by(*seen.system, "thermal")) {
    return std::nullopt;
  }
  double hottest_c = 0;
  for (const double celsius : seen.result->timeline.temperature_c) {
    hottest_c = std::max(hottest_c, celsius);
  }
  return Problem{"heat",
                 "the card slowed itself down for heat" +
                     (hottest_c > 0 ? fmt::format(", and reached {:.0f} °C", hottest_c) : ""),
                 "check its fans, airflow and heat sink, or ask for another machine"};
}

Finding power_brake(const Evidence& seen) {
  if (!throttled_by(*seen.system, "brake")) {
    return std::nullopt;
  }
  return Problem{"power-brake", "the machine pulled the card's power brake",
                 "check the power supply and its cables"};
}

Finding power_limit(const Evidence& seen) {
  const Maybe<double>& limit_w = seen.system->power_limit_w;
  const Maybe<double>& default_w = seen.system->default_power_limit_w;
  if (!limit_w) {
    return std::nullopt;
  }
  if (default_w && *limit_w < 0.97 * *default_w) {
    return Problem{
        "power-limit",
        fmt::format("the power limit is lowered to {:.0f} W, from a default of {:.0f} W", *limit_w,
                    *default_w),
        fmt::format("raise it with nvidia-smi -pl {:.0f}, or ask whoever runs the machine",
                    *default_w)};
  }
  // Some boards are sold with a lower default, which is a problem only if it shows.
  const double usual_w = seen.card == nullptr ? 0 : seen.card->power_w.value_or(0);
  if ((seen.slow || !default_w) && *limit_w < 0.85 * usual_w) {
    return Problem{
        "power-limit",
        fmt::format("the power limit is {:.0f} W, where this model usually has {:.0f} W", *limit_w,
                    usual_w),
        "see whether nvidia-smi -q -d POWER allows more, or ask whoever runs the machine"};
  }
  return std::nullopt;
}

std::optional<std::string> link_shortfall(const Evidence& seen) {
  if (!seen.system->pcie_link) {
    return std::nullopt;
  }
  const telemetry::PcieLink& link = *seen.system->pcie_link;
  // NVML's own maximum is already that of the slot.
  const int lanes = std::max(link.max_width ? *link.max_width : 0,
                             seen.card == nullptr ? 0 : seen.card->pcie_lanes.value_or(0));
  if (link.cur_width && *link.cur_width < lanes) {
    return fmt::format("the PCIe link has {} of its {} lanes", *link.cur_width, lanes);
  }
  // Every known card has generation 3 at least. A host that is a generation behind is no fault.
  const int generation = std::max(link.max_gen ? *link.max_gen : 0, seen.card == nullptr ? 0 : 3);
  if (link.cur_gen && *link.cur_gen < generation) {
    return fmt::format("the PCIe link runs at generation {} under load, where {} is due",
                       *link.cur_gen, generation);
  }
  // A virtual machine can show a full link with a narrow one behind it. A far NUMA node costs less.
  constexpr double kLeastShare = 0.25;
  for (const char* const id : {"pcie.h2d", "pcie.d2h"}) {
    if (const Case* const copy = seen.result->figure(id);
        copy != nullptr && !copy->shrunk_from && copy->share_of_peak.value_or(1) < kLeastShare) {
      return fmt::format(
          "pinned transfers reach {} GB/s, {:.0f}% of what the PCIe link should carry",
          format_significant(copy->value.value_or(0)), 100 * copy->share_of_peak.value_or(0));
    }
  }
  return std::nullopt;
}

Finding narrow_link(const Evidence& seen) {
  const auto shortfall = link_shortfall(seen);
  return shortfall ? Finding(Problem{
                         "narrow-link", *shortfall,
                         "check the slot, the riser and the BIOS, or ask for another machine"})
                   : std::nullopt;
}

// A process that only holds a context does no harm, and the driver keeps a card busy while it
// scrubs the memory. So where the figures are fine, it takes both signs. Either is enough where
// they are not, since a container hides other processes.
Finding another_process(const Evidence& seen) {
  const auto count = [](const Maybe<int>& processes) { return processes ? *processes : 0; };
  const int before = count(seen.system->other_processes);
  const int most = std::max(before, count(seen.result->afterwards.other_processes));
  const Maybe<double>& share = seen.system->busy_before;
  const bool busy = share && *share >= kBusyShare;
  const bool known_idle = share && !busy && most == before;
  const bool present = most > 0 && (seen.slow || !known_idle);
  if (const bool guilty = seen.cleared ? present && busy : present || busy; !guilty) {
    return std::nullopt;
  }
  std::string evidence = most > before ? "another process joined the card during the run"
                                       : "another process is on the card";
  if (busy) {
    evidence = fmt::format("another process kept the card {:.0f}% busy before the run began",
                           100 * *share);
  }
  return Problem{"another-process", evidence,
                 "end it (nvidia-smi lists it) and run again; if none is listed, the card is "
                 "shared with another container"};
}

Problem unexplained(const System& system, const std::vector<Judged>& judged) {
  const Judged& worst = *std::ranges::min_element(
      judged, {}, [](const Judged& one) { return one.value / one.expected.low; });
  return {
      "slow",
      fmt::format("{} is {} {}, where healthy cards give {} to {}, and the sensors show no cause",
                  worst.id, format_significant(worst.value), worst.unit,
                  format_significant(worst.expected.low), format_significant(worst.expected.high)),
      throttled_by(system, "applications")
          ? "the clocks are pinned; release them with nvidia-smi -rac and nvidia-smi -rgc"
          : "look for locked clocks (nvidia-smi -q -d CLOCK) or a card that is shared, and run "
            "again"};
}

}  // namespace

std::vector<Problem> find_problems(const BenchResult& result, const Card* card,
                                   const std::vector<Judged>& judged) {
  const bool slow = std::ranges::any_of(judged, &Judged::is_low);
  const Evidence seen{&result, &result.system, card, slow, !slow && !judged.empty()};
  std::vector<Problem> problems;
  const auto apply = [&](std::initializer_list<Finding (*)(const Evidence&)> rules) {
    const std::size_t known = problems.size();
    for (const auto rule : rules) {
      if (const Finding found = rule(seen)) {
        problems.push_back(*found);
      }
    }
    return problems.size() > known;
  };
  apply({wrong_results, ecc_errors, failures, interconnect});
  if (!apply({heat, power_brake, power_limit, another_process}) && seen.slow) {
    problems.push_back(unexplained(result.system, judged));
  }
  apply({narrow_link});
  return problems;
}

}  // namespace gpuscope::bench
