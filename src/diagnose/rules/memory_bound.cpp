#include <fmt/format.h>

#include "diagnose/rules/rules.hpp"
#include "support/text.hpp"

namespace gpuscope::diagnose {
namespace {

constexpr Advice kFuse{
    "Fuse them with torch.compile, so that each tensor is read and written once",
    "Put them under one jax.jit, so that each array is read and written once",
    "Fuse them with tf.function(jit_compile=True), so that each tensor is read and written once",
    "Fuse them into one kernel, so that each array is read and written once",
    "Fuse them with cupy.fuse or an ElementwiseKernel, so that each array is read and written "
    "once"};

}  // namespace

void explain_memory_bound(const Study& study, const Blame& /*blame*/, Finding& finding) {
  std::size_t kernels = 0;
  for (const Index at : study.steady_activities()) {
    kernels += study.run->graph.nodes[at].cause == Cause::memory_bound ? 1 : 0;
  }
  const trace::Activity& kernel = *study.heaviest(Cause::memory_bound);
  const trace::Counters* const counters = study.run->kernels.counters_of(kernel);
  const bool is_chain =
      study.run->kernels.is_elementwise(kernel) && static_cast<double>(kernels) > study.steps();
  const std::string count = study.count_text(kernels, is_chain ? "element-wise kernel" : "kernel");
  finding.evidence = fmt::format("{} spend{} {} reading and writing memory, led by {}", count,
                                 count.starts_with("1 ") ? "s" : "",
                                 study.time_text(study.attribution.total_ns[Cause::memory_bound]),
                                 short_name(study.timeline().names[kernel.name], 70));
  if (counters != nullptr && counters->memory_throughput) {
    const CardFigure copy = study.run->kernels.card(study.device).copy_throughput;
    finding.evidence += fmt::format(" at {} of the memory's peak; a plain copy reaches {}, {}",
                                    format_percent(*counters->memory_throughput),
                                    format_percent(copy.value), yardstick_text(copy.from));
  }
  finding.fix = is_chain ? kFuse.in(study.run->framework)
                         : "Move fewer bytes: use a narrower type, read neighbouring addresses in "
                           "neighbouring threads, and fuse the kernel with those around it";
}

}  // namespace gpuscope::diagnose
