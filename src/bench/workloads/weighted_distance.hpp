#pragma once

#include "bench/workloads/workload.hpp"

namespace gpuscope::bench {

// sum(abs(a − b) · c) over int32, on one set of buffers.
class DistanceWorkload final : public Workload {
 public:
  DistanceWorkload(Backend& backend, const op::WeightedDistance& distance, std::uint32_t seed);

 protected:
  double error_in(const BufferSet& set) override;
};

}  // namespace gpuscope::bench
