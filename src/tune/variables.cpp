#include "tune/variables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"

namespace gpuscope::tune {
namespace {

struct HarmfulVariable {
  std::string_view name;
  Effect effect = Effect::none;  // Of unsetting it.
  std::string_view value;        // The one that harms. If empty, any that is true.
  std::string_view cause;        // If not empty, it is suspected only as far as this costs time.
  bool compiles = false;
};

constexpr std::string_view kAllocatorVariable = "PYTORCH_CUDA_ALLOC_CONF";

constexpr auto kHarmfulVariables = std::to_array<HarmfulVariable>({
    {"CUDA_LAUNCH_BLOCKING"},
    {"NVIDIA_TF32_OVERRIDE", Effect::tf32, "0"},
    {"CUBLAS_WORKSPACE_CONFIG", Effect::rounding, ":16:8"},
    {"NCCL_P2P_DISABLE", Effect::rounding, "", "communication"},
    {"OMP_NUM_THREADS", Effect::rounding, "", "host-stall"},
    {"TORCH_CUDA_SANITIZER"},
    {"TORCH_DISTRIBUTED_DEBUG", Effect::none, "detail"},
    {"TORCH_CUDNN_V8_API_DISABLED", Effect::rounding},
    {"TORCHDYNAMO_DISABLE", Effect::rounding, "", "", true},
    {"TORCH_COMPILE_DISABLE", Effect::rounding, "", "", true},
    {"PYTORCH_NO_CUDA_MEMORY_CACHING"},
    {kAllocatorVariable, Effect::none, "", "allocation"},
    {"PYTORCH_ALLOC_CONF", Effect::none, "", "allocation"},
    {"JAX_DISABLE_JIT", Effect::rounding, "", "", true},
    {"JAX_DEBUG_NANS"},
    {"JAX_DEBUG_INFS"},
    {"XLA_PYTHON_CLIENT_ALLOCATOR", Effect::none, "platform"},
});

bool harms(const HarmfulVariable& variable, const std::string& value) {
  return variable.value.empty() ? !value.empty() && value != "0" && value != "false"
                                : value == variable.value;
}

double share_of(std::string_view cause, const analysis::Diagnosis& diagnosis) {
  const auto found = std::ranges::find(diagnosis.time, cause, &analysis::TimeShare::cause);
  return found == diagnosis.time.end() ? 0 : found->share;
}

std::string name_of_unsetting(std::string_view variable) {
  return fmt::format("unset-{}", variable);
}

}  // namespace

std::vector<std::string> performance_variables() {
  std::vector<std::string> names;
  names.reserve(kHarmfulVariables.size());
  for (const HarmfulVariable& variable : kHarmfulVariables) {
    names.emplace_back(variable.name);
  }
  return names;
}

std::vector<Change> variable_changes(const std::map<std::string, std::string>& values,
                                     const analysis::Diagnosis& diagnosis) {
  std::vector<Change> changes;
  for (const HarmfulVariable& variable : kHarmfulVariables) {
    const auto set = values.find(std::string(variable.name));
    if (set != values.end() && harms(variable, lower_case(set->second))) {
      changes.push_back({.name = name_of_unsetting(variable.name),
                         .title = fmt::format("Unset {}", variable.name),
                         .effect = variable.effect,
                         .share = variable.cause.empty() ? 1 : share_of(variable.cause, diagnosis),
                         .compiles = variable.compiles,
                         .variables{{set->first, std::nullopt}}});
    }
  }
  const auto settings = values.find(std::string(kAllocatorVariable));
  if (diagnosis.framework == "PyTorch" &&
      (settings == values.end() || !contains_any(settings->second, {"expandable_segments:True"}))) {
    changes.push_back({.name = "expandable-segments",
                       .title = "Let PyTorch's allocator grow its segments, and not make new ones",
                       // After any call or variable that causes the allocations.
                       .share = share_of("allocation", diagnosis) / 2,
                       .replaces{name_of_unsetting(kAllocatorVariable)},
                       .variables{{std::string(kAllocatorVariable), "expandable_segments:True"}}});
  }
  return changes;
}

}  // namespace gpuscope::tune
