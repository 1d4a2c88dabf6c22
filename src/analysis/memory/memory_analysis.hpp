#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/device_analysis.hpp"
#include "analysis/logs/log_part.hpp"
#include "analysis/memory/failed_request.hpp"
#include "analysis/memory/growth.hpp"
#include "analysis/memory/layers.hpp"

namespace gpuscope::analysis {

struct MemoryAnalysis {
  std::optional<Memory> memory;
  std::int64_t room_bytes = 0;  // The most that the program could have, or 0.
  MemoryLayers layers;
  std::optional<Growth> growth;
  std::optional<FailedRequest> failure;
  Framework framework = Framework::cuda;
  std::vector<std::string> warnings;
};

// `figures` has how the program ended. `subject` and `own_log`, whose memory is all the program's,
// may be null.
MemoryAnalysis analyze_memory(const trace::Trace& trace, const Diagnosis& figures,
                              const DeviceAnalysis* subject, const LogPart* own_log);

}  // namespace gpuscope::analysis
