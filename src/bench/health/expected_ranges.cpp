#include "bench/health/expected_ranges.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "bench/health/device_kind.hpp"
#include "bench/run/limits.hpp"

namespace gpuscope::bench {
namespace {

bool is_hardware(const Case& one) {
  constexpr std::array kSections{"gemm", "rect", "burn"};
  return one.unit == "GB/s" || std::ranges::find(kSections, one.section) != kSections.end();
}

bool crosses_host_link(const Case& one) {
  return one.section == "pcie" || (one.section == "together" && (one.name.starts_with("upload") ||
                                                                 one.name.starts_with("download")));
}

// The peak that a figure comes nearest is the one that bounds it.
void set_share(Case& one, const gpu::Datasheet* card) {
  one.share_of_peak.reset();
  one.peak_of.reset();
  const auto offer = [&](double rate, std::optional<double> peak, const std::string& name) {
    if (peak > 0.0 && rate / peak.value_or(1) > one.share_of_peak.value_or(0)) {
      one.share_of_peak = rate / peak.value_or(1);
      one.peak_of = name;
    }
  };
  // Nothing here says which links join the devices, or what those can carry.
  if (one.section == "interconnect") {
    return;
  }
  if (one.unit == "GB/s") {
    const bool link = crosses_host_link(one);
    offer(one.value.value_or(0),
          !link && card != nullptr && card->memory_gbps ? card->memory_gbps : one.upper_bound,
          link ? "link" : "memory");
    return;
  }
  if (!one.ok() || !one.rates || card == nullptr) {
    return;
  }
  if (const auto peak = card->tflops.find(one.rates->precision); peak != card->tflops.end()) {
    offer(one.rates->tflops, peak->second, peak->first);
  } else if (one.rates->tflops > 0) {
    return;
  }
  offer(one.rates->gbps, card->memory_gbps, "memory");
}

// Whether the case ran as those did from which the ranges come.
bool ran_as_usual(const BenchResult& result, const Case& one) {
  const auto warns = [&](const char* start) {
    return std::ranges::any_of(result.warnings,
                               [=](const std::string& text) { return text.starts_with(start); });
  };
  if (warns(kOlderCode) && (!is_hardware(one) || one.section == "activations")) {
    return false;
  }
  const bool other_mode = result.meta.compile == false || warns(kSlowAttention) ||
                          (one.section == "sdp" && result.meta.sdp.value_or("auto") != "auto");
  return one.ok() && !one.shrunk_from && !result.meta.legacy && (is_hardware(one) || !other_mode);
}

std::optional<Expected> range_for(const BenchResult& result, const Case& one,
                                  const gpu::Datasheet& card, const std::string& kind) {
  if (!card.expected) {
    return std::nullopt;
  }
  const gpu::Datasheet::Range* latest = nullptr;
  for (const gpu::Datasheet::Range& range : *card.expected) {
    if (range.figure == one.id() + kind && range.workload.value_or(one.workload) == one.workload &&
        range.revision <= one.revision &&
        (latest == nullptr || latest->revision < range.revision)) {
      latest = &range;
    }
  }
  if (latest == nullptr) {
    return std::nullopt;
  }
  // A library's first choice of kernel can be this much slower than its best.
  const double low = (result.meta.deterministic ? 0.85 : 1) * latest->low;
  // A model's figure also moves with the version of cuDNN, but not by half.
  return Expected{
      .low = low, .high = latest->high, .decides = is_hardware(one) || one.value < low / 2};
}

// What the card's arithmetic or memory is rated for, in the unit of a hardware figure.
std::optional<double> rated_peak(const System& system, const Case& one,
                                 const gpu::Datasheet* card) {
  if (one.unit == "GB/s") {
    // A slice has a part of the memory's bandwidth, which the report does not tell.
    if (one.section == "interconnect" || crosses_host_link(one) || is_mig_slice(system)) {
      return std::nullopt;
    }
    return card != nullptr && card->memory_gbps ? card->memory_gbps : one.upper_bound;
  }
  // Reports from before `rates` name the type only in the cases of gemm.
  const std::string type = one.rates ? one.rates->precision : one.name;
  const auto* const precision =
      std::ranges::find(kPrecisions, type, [](Precision each) { return name_of(each); });
  return precision == kPrecisions.end() ? std::nullopt
                                        : rated_gemm_tflops(system, card, *precision);
}

// No sound card comes near it: the 70 W cards, which their power limit holds back most, start at a
// third of their peak. A case that was shrunk to fit may be too small to fill the card.
std::optional<Expected> floor_for(const System& system, const Case& one,
                                  const gpu::Datasheet* card) {
  if (!one.ok() || !one.value || !is_hardware(one) || one.emulated || one.is_shrunk_for_memory() ||
      !system.gpu_name || is_vgpu(system)) {
    return std::nullopt;
  }
  const std::optional<double> peak = rated_peak(system, one, card);
  return peak ? std::optional(Expected{.low = kFloorShare * *peak, .high = *peak, .decides = true})
              : std::nullopt;
}

// A card that sags late in a burn can still have a good median.
double slowest_tenth(const std::vector<double>& rates) {
  constexpr std::ptrdiff_t kFewest = 5;  // Fewer follow the swings of the power controller.
  const std::ptrdiff_t length =
      std::min(std::ssize(rates), std::max(kFewest, std::ssize(rates) / 10));
  double slowest = std::numeric_limits<double>::infinity();
  for (auto first = rates.begin(); rates.end() - first >= length; ++first) {
    slowest = std::min(slowest, std::reduce(first, first + length) / static_cast<double>(length));
  }
  return slowest;
}

}  // namespace

void set_expected_ranges(BenchResult& result, const gpu::Datasheet* card) {
  for (Case& one : result.cases) {
    set_share(one, card);
    const bool comparable = card != nullptr && ran_as_usual(result, one);
    one.expected = comparable ? range_for(result, one, *card, "") : std::nullopt;
    one.sustained = one.sustained.map([&](SustainedFigure figure) {
      figure.expected = comparable ? range_for(result, one, *card, ".sustained") : std::nullopt;
      return figure;
    });
  }
}

std::vector<Judged> deciding_figures(const BenchResult& result, const gpu::Datasheet* card) {
  std::vector<Judged> judged;
  for (const Case& one : result.cases) {
    const std::optional<Expected> floor = floor_for(result.system, one, card);
    const auto add = [&](const std::string& id, double value,
                         const std::optional<Expected>& range) {
      if (range && range->decides) {
        judged.push_back(
            {.id = id, .value = value, .unit = one.unit.value_or(""), .expected = *range});
      } else if (floor && value < floor->low) {
        judged.push_back({.id = id,
                          .value = value,
                          .unit = one.unit.value_or(""),
                          .expected = *floor,
                          .is_floor = true});
      }
    };
    add(one.id(), one.value.value_or(0), one.expected);
    if (one.sustained) {
      add(one.id() + ".sustained", one.sustained->value, one.sustained->expected);
    }
    if (const std::vector<double> rates = result.series("/burn/rates");
        one.section == "burn" && !rates.empty()) {
      add(one.id() + ".slowest", slowest_tenth(rates), one.expected);
    }
  }
  return judged;
}

}  // namespace gpuscope::bench
