#pragma once

#include <future>
#include <vector>

#include "analysis/graph/graph.hpp"
#include "analysis/lines/framework.hpp"
#include "analysis/lines/requests.hpp"
#include "analysis/lines/stacks.hpp"
#include "analysis/operators/kernels.hpp"
#include "analysis/operators/operators.hpp"
#include "analysis/operators/setup.hpp"
#include "analysis/phases/roles.hpp"

namespace gpuscope::analysis {

// A timeline, with what can be looked up in it.
struct IndexedTimeline {
  IndexedTimeline(const trace::Timeline& records, const std::vector<trace::Counters>& counters,
                  const SavedCards& saved, Operators::Wanted wanted);
  // Its members point at one another.
  IndexedTimeline(const IndexedTimeline&) = delete;
  IndexedTimeline& operator=(const IndexedTimeline&) = delete;
  IndexedTimeline(IndexedTimeline&&) = delete;
  IndexedTimeline& operator=(IndexedTimeline&&) = delete;
  ~IndexedTimeline() = default;

  const trace::Timeline* timeline;
  Framework framework;
  Stacks stacks;
  RequestWaits requests;
  Kernels kernels;
  std::future<Graph> unmarked_graph;  // Built while the operators are found.
  Operators operators;
  Setup setup;
};

// The same with its graph, in which every record has its cause.
struct Run : IndexedTimeline {
  explicit Run(const trace::Timeline& records, const std::vector<trace::Counters>& counters = {},
               const SavedCards& saved = {}, Operators::Wanted wanted = Operators::Wanted::yes);

  Graph graph;
  Roles roles;
};

}  // namespace gpuscope::analysis
