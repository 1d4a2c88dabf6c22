#include "analysis/operators/operators.hpp"

#include <algorithm>

#include "analysis/operators/labels.hpp"

namespace gpuscope::analysis {

Operators::Operators(const trace::Timeline& timeline, const Kernels& kernels, Framework framework,
                     Wanted wanted)
    : timeline_(&timeline), kernels_(&kernels) {
  if (wanted == Wanted::no) {
    labels_.resize(timeline.activities.size());
    return;
  }
  labels_ = label_activities(timeline, kernels, framework == Framework::jax, operations_);
  // Only a kernel's name says how fp32 was multiplied. cuDNN takes tf32 unless told otherwise.
  for (std::size_t at = 0; at < labels_.size(); ++at) {
    Operation& operation = operations_[labels_[at].operation];
    const KernelKind& kind = kernels.kind_of(timeline.activities[at]);
    const bool by_default =
        operation.kind == OperatorKind::convolution && kind.precision == Precision::unknown;
    operation.uses_tf32 |=
        kind.family == Family::matrix && operation.cost.dtype == trace::DType::fp32 &&
        (kind.precision == Precision::tf32 || kind.tensor_cores == true || by_default);
  }
}

std::optional<ArithmeticRate> Operators::rate_of(const Operation& operation, int device) const {
  const auto& rates = kernels_->card(device).arithmetic;
  auto rate = rates.find(name_of(operation.cost.dtype));
  if (operation.uses_tf32 && rates.contains("tf32")) {
    rate = rates.find("tf32");
  }
  return rate == rates.end() ? std::nullopt : std::optional(rate->second);
}

std::optional<double> Operators::traffic_ns(const Operation& operation, int device) const {
  const std::optional<double>& bytes = operation.cost.bytes;
  const std::optional<CardFigure>& memory = kernels_->card(device).memory_bytes_per_s;
  return bytes && memory ? std::optional(1e9 * *bytes / memory->value) : std::nullopt;
}

std::optional<double> Operators::limit_ns(const Operation& operation, int device) const {
  const Cost& cost = operation.cost;
  const std::optional<double> moving_ns = traffic_ns(operation, device);
  if (!moving_ns || (!multiplies(operation.kind) && operation.kind != OperatorKind::distance)) {
    return moving_ns;
  }
  const std::optional<ArithmeticRate> rate = rate_of(operation, device);
  if (!rate || !cost.flops) {
    return std::nullopt;
  }
  return std::max(*moving_ns, 1e9 * *cost.flops * cost.needed_share / rate->attained.value);
}

std::optional<double> Operators::limit_ns(std::size_t activity) const {
  const trace::Activity& work = timeline_->activities[activity];
  const std::optional<double> whole_ns =
      work.crosses_the_link() || work.work == trace::Work::peer_copy
          ? std::nullopt
          : limit_ns(of(activity), work.device);
  return whole_ns ? std::optional(std::min(*whole_ns * label(activity).part,
                                           static_cast<double>(work.length_ns())))
                  : std::nullopt;
}

bool Operators::is_limited_by_traffic(std::size_t activity) const {
  const int device = timeline_->activities[activity].device;
  const Operation& operation = of(activity);
  if (!multiplies(operation.kind)) {
    return false;
  }
  const std::optional<double> whole_ns = limit_ns(operation, device);
  return whole_ns && whole_ns <= traffic_ns(operation, device);
}

}  // namespace gpuscope::analysis
