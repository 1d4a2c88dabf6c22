#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "analysis/lines/framework.hpp"
#include "analysis/operators/kernels.hpp"
#include "analysis/operators/operation.hpp"

namespace gpuscope::analysis {

// Which operator, and which line of the program, each of a timeline's activities comes from.
class Operators {
 public:
  enum class Wanted : std::uint8_t { no, yes };

  Operators(const trace::Timeline& timeline, const Kernels& kernels, Framework framework,
            Wanted wanted);

  const std::deque<Operation>& all() const { return operations_; }
  const Label& label(std::size_t activity) const { return labels_[activity]; }
  const Operation& of(std::size_t activity) const { return operations_[label(activity).operation]; }

  // What the device needs for one call's arithmetic or its traffic, whichever takes longer.
  std::optional<double> limit_ns(const Operation& operation, int device) const;
  // The same for an activity's part of its call. It is at most the time that it took, since its
  // data may have been in the cache.
  std::optional<double> limit_ns(std::size_t activity) const;
  // Whether a matmul's or a convolution's limit is that of its traffic, as with a few rows.
  bool is_limited_by_traffic(std::size_t activity) const;
  // For the type that an operation multiplies in.
  std::optional<ArithmeticRate> rate_of(const Operation& operation, int device) const;

 private:
  std::optional<double> traffic_ns(const Operation& operation, int device) const;

  const trace::Timeline* timeline_;
  const Kernels* kernels_;
  std::deque<Operation> operations_{Operation{}};
  std::vector<Label> labels_;
};

}  // namespace gpuscope::analysis
