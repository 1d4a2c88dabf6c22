#include <fmt/format.h>

#include "diagnose/rules/rules.hpp"
#include "support/text.hpp"

namespace gpuscope::diagnose {

void explain_low_occupancy(const Study& study, const Blame& /*blame*/, Finding& finding) {
  const trace::Activity& kernel = *study.heaviest(Cause::low_occupancy);
  const trace::Shape& shape = study.timeline().shapes[kernel.shape];
  const int multiprocessors = study.run->kernels.card(study.device).multiprocessors;
  finding.evidence = fmt::format(
      "Such kernels take {}; {} has {} of {}{}, and uses {} of the card",
      study.time_text(study.attribution.total_ns[Cause::low_occupancy]),
      short_name(study.timeline().names[kernel.name], 60), counted(shape.blocks, "block"),
      counted(shape.threads, "thread"),
      multiprocessors > 0 ? fmt::format(" for {} multiprocessors", multiprocessors) : "",
      format_percent(study.run->kernels.poor_fill(kernel).value_or(0)));
  if (const KernelKind& kind = study.run->kernels.kind_of(kernel); kind.has_block_per_channel) {
    finding.evidence += "; it has a block for each channel, whatever the batch";
    finding.fix = kChannelsLast.in(study.run->framework);
  } else if (kind.family != Family::unknown) {
    finding.fix =
        "Give each call more work: batch the small operations into one, or raise the batch size";
  } else if (multiprocessors > 0 && shape.blocks >= 16 * std::int64_t{multiprocessors} &&
             shape.threads >= 64) {
    finding.fix = fmt::format(
        "Let more blocks share a multiprocessor: each now takes {} of shared memory, and {} "
        "registers a thread",
        format_bytes(shape.shared_bytes), shape.registers);
  } else {
    finding.fix = fmt::format(
        "Split the kernel's work over at least {} blocks of 256 threads; or raise the batch size",
        4 * (multiprocessors > 0 ? multiprocessors : 128));
  }
}

}  // namespace gpuscope::diagnose
