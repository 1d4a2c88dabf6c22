#include "analysis/phases/cuts.hpp"

#include <algorithm>

#include "analysis/phases/period.hpp"
#include "analysis/phases/repeats.hpp"
#include "analysis/trace/markers.hpp"

namespace gpuscope::analysis {
namespace {

using trace::Timeline;

std::vector<Span> markers_of(const Timeline& timeline) {
  std::vector<Span> declared;
  std::vector<Span> named;
  std::vector<std::optional<bool>> is_step(timeline.names.size());
  for (const trace::Range& range : timeline.ranges) {
    if (range.kind == trace::RangeKind::annotation && !is_step[range.name]) {
      is_step[range.name] = trace::names_a_step(timeline.names[range.name]);
    }
    std::vector<Span>& markers = range.kind == trace::RangeKind::step ? declared : named;
    const bool marks = range.kind == trace::RangeKind::step ||
                       (range.kind == trace::RangeKind::annotation && is_step[range.name] == true);
    if (marks &&
        (markers.empty() || range.start_ns + range.length_ns() / 2 >= markers.back().end_ns)) {
      markers.push_back(range);
    }
  }
  return declared.empty() ? named : declared;
}

// Where each update of the weights ends. Two are apart if a forward and a backward pass lie between
// them, since an optimizer may multiply too, or run a piece at a time within the backward pass.
std::vector<std::size_t> ends_of_updates(const Run& run, Launched work) {
  std::vector<std::size_t> ends;
  bool went_forward = true;
  bool went_backward = true;
  for (std::size_t place = 0; place < work.size(); ++place) {
    const Index at = work[place];
    if (run.roles.is_optimizer(at)) {
      if (!went_forward || !went_backward) {
        ends.pop_back();
      }
      ends.push_back(place + 1);
      went_forward = false;
      went_backward = !run.roles.knows_backward();
    } else if (!ends.empty() && ends.back() == place &&
               run.timeline->activities[at].work == trace::Work::download) {
      ++ends.back();  // The step's loss.
    } else {
      went_forward = went_forward || (run.roles.is_matmul(at) && !run.roles.is_backward(at));
      went_backward = went_backward || run.roles.is_backward(at) || run.roles.is_replayed(at);
    }
  }
  return ends;
}

// What repeats within a CUDA graph is its layers. Where most of the cuts part those, each launch of
// a graph is a step instead.
void join_layers_of_graphs(const Run& run, Launched work, std::vector<std::size_t>& places) {
  constexpr std::ptrdiff_t kFewestLayers = 3;
  constexpr std::size_t kFewestLaunches = 3;
  const auto launch_at = [&](std::size_t place) {
    return place < work.size() && run.roles.is_replayed(work[place])
               ? run.graph.nodes[work[place]].call
               : kNone;
  };
  std::vector<std::size_t> starts;
  std::size_t end = 0;
  std::ptrdiff_t layers = 0;
  for (auto first = places.begin(); first != places.end();) {
    const Index launch = launch_at(*first);
    const auto last =
        std::find_if(first, places.end(), [&](std::size_t at) { return launch_at(at) != launch; });
    if (launch != kNone && last - first >= kFewestLayers) {
      layers += last - first;
      std::size_t& start = starts.emplace_back(*first);
      while (start > 0 && launch_at(start - 1) == launch) {
        --start;
      }
      for (end = *(last - 1); launch_at(end) == launch;) {
        ++end;
      }
    }
    first = last;
  }
  if (starts.size() >= kFewestLaunches && 2 * layers > std::ssize(places)) {
    starts.push_back(end);
    places = std::move(starts);
  }
}

// Certain cuts are ends, so the first step has no start. It is taken to be as long as most.
void add_first_step(Cuts& cuts) {
  const std::size_t usual = usual_step(cuts.places);
  const std::size_t length = cuts.places[usual + 1] - cuts.places[usual];
  if (const std::size_t first = cuts.places.front(); 2 * first >= length) {
    cuts.places.insert(cuts.places.begin(), first - std::min(first, length));
  }
}

}  // namespace

Cuts cut_by_markers(const Run& run, Launched work) {
  const Timeline& timeline = *run.timeline;
  const Graph& graph = run.graph;
  const std::vector<Span> markers = markers_of(timeline);
  const bool has_launches =
      std::ranges::any_of(work, [&](Index at) { return graph.nodes[at].call != kNone; });
  Cuts cuts{.are_certain = true};
  std::size_t place = 0;
  const auto cut_at = [&](Ns time_ns) {
    const auto is_earlier = [&](Index at) {
      const Index call = graph.nodes[at].call;
      if (call == kNone) {
        return has_launches || timeline.activities[at].start_ns < time_ns;
      }
      return graph.calls[call].start_ns < time_ns;
    };
    while (place < work.size() && is_earlier(work[place])) {
      ++place;
    }
    if (cuts.places.empty() || cuts.places.back() != place) {
      cuts.places.push_back(place);
    }
  };
  for (const Span& marker : markers) {
    cut_at(marker.start_ns);
  }
  if (!markers.empty()) {
    cut_at(markers.back().end_ns);
    cuts.first_marker_ns = markers.front().start_ns;
  }
  return cuts.places.size() < 2 ? Cuts() : cuts;
}

Cuts cut_without_markers(const Run& run, Launched work) {
  if (work.empty()) {
    return {};
  }
  Cuts cuts = cut_by_repeats(run, work);
  if (!cuts.are_certain) {
    join_layers_of_graphs(run, work, cuts.places);
  }
  std::vector<std::size_t> ends = ends_of_updates(run, work);
  const auto repeats_with = [&](std::ptrdiff_t updates) {
    std::size_t repeats = 0;
    for (std::size_t at = 0; at + 1 < cuts.places.size(); ++at) {
      repeats += std::ranges::upper_bound(ends, cuts.places[at + 1]) -
                             std::ranges::upper_bound(ends, cuts.places[at]) ==
                         updates
                     ? 1U
                     : 0U;
    }
    return repeats;
  };
  // A GAN's step has two updates. Then four in five or more are in such repeats.
  const bool come_in_pairs = 5 * repeats_with(2) >= 2 * ends.size();
  const bool are_enough = ends.size() >= 3 || (ends.size() == 2 && repeats_with(0) > 2 &&
                                               3 * (ends[1] - ends[0]) > work.size());
  if (are_enough && !come_in_pairs) {
    cuts = {std::move(ends), /*are_certain=*/true};
  }
  if (cuts.are_certain) {
    add_first_step(cuts);
  }
  return cuts;
}

}  // namespace gpuscope::analysis
