#include "analysis/operators/label_draft.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/trace/launches.hpp"

namespace gpuscope::analysis {

LabelDraft::LabelDraft(const trace::Timeline& records, std::deque<Operation>& known)
    : timeline(&records),
      operations(&known),
      calls(trace::match_launches(records).calls),
      labels(records.activities.size()),
      order(labels.size()) {
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::uint32_t at) { return calls[at] == trace::kNoCall; });
  std::vector<std::uint64_t> keys(labels.size());
  for (const std::uint32_t at : order) {
    keys[at] = std::uint64_t{records.calls[calls[at]].thread} << 32U | calls[at];
  }
  std::ranges::stable_sort(order, {}, [&](std::uint32_t at) { return keys[at]; });
}

bool LabelDraft::is_replayed(std::uint32_t at) const {
  return calls[at] != trace::kNoCall &&
         timeline->names[timeline->calls[calls[at]].name].ends_with("GraphLaunch");
}

bool LabelDraft::is_helper(std::uint32_t at) const {
  return activity(at).work == trace::Work::memset ||
         name_of_kernel(at).find("splitKreduce") != std::string::npos;
}

void LabelDraft::assign(const ActivityIds& work,
                        const std::function<OperatorCall(std::uint32_t)>& call_of) {
  for (auto first = work.begin(); first != work.end();) {
    const OperatorCall call = call_of(*first);
    // One call's launches may come from several places in a library, and so have several stacks.
    // Its cost must still count once.
    const bool is_known = (*operations)[call.operation].kind != OperatorKind::unknown;
    const auto end = std::find_if(first + 1, work.end(), [&](std::uint32_t at) {
      const OperatorCall next = call_of(at);
      return next.number != call.number ||
             (next.operation != call.operation && (!is_known || next.operation == 0));
    });
    const bool has_main = !std::all_of(first, end, [&](std::uint32_t at) { return is_helper(at); });
    const auto weight = [&](std::uint32_t at) {
      return has_main && is_helper(at) ? 0 : 1 + static_cast<double>(activity(at).length_ns());
    };
    const double total = std::transform_reduce(first, end, 0.0, std::plus{}, weight);
    // An aten::index tells its size only from its last launches on.
    const auto largest = std::ranges::max_element(first, end, {}, [&](std::uint32_t at) {
      return std::pair((*operations)[call_of(at).operation].cost.bytes.has_value(), weight(at));
    });
    const std::uint32_t operation = call_of(*largest).operation;
    for (bool is_first = true; first != end; ++first) {
      if (operation != 0) {
        const bool starts = weight(*first) > 0 && std::exchange(is_first, false);
        labels[*first] = {operation, static_cast<float>(weight(*first) / total), starts, true};
      }
    }
  }
}

}  // namespace gpuscope::analysis
