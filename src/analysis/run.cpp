#include "analysis/run.hpp"

#include "analysis/rules/apply.hpp"

namespace gpuscope::analysis {

IndexedTimeline::IndexedTimeline(const trace::Timeline& records,
                                 const std::vector<trace::Counters>& counters,
                                 const SavedCards& saved, Operators::Wanted wanted)
    : timeline(&records),
      framework(framework_of(records)),
      stacks(records),
      requests(records, stacks),
      kernels(records, counters, saved),
      unmarked_graph(
          std::async([this] { return build_graph(*timeline, stacks, requests, kernels); })),
      operators(records, kernels, framework, wanted),
      setup(records, kernels, operators) {}

Run::Run(const trace::Timeline& records, const std::vector<trace::Counters>& counters,
         const SavedCards& saved, Operators::Wanted wanted)
    : IndexedTimeline(records, counters, saved, wanted),
      graph(mark_causes(*this, unmarked_graph.get())),
      roles(records, stacks, kernels, graph) {}

}  // namespace gpuscope::analysis
