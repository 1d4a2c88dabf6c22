#pragma once

#include "bench/result_json.hpp"
#include "fleet/fleet.hpp"

// The stored names of a fleet's fields. They are a contract: add to them, and rename none.
namespace gpuscope::fleet {

void fields(const auto& io, Is<Member> auto& member) {
  io("source", member.source);
  io("host", member.host);
  io("device", member.device);
  io("uuid", member.uuid);
  io("group", member.group);
  io("status", member.status);
  io("problems", member.problems);
  io("standing", member.standing);
  io("figures", member.figures);
}

void fields(const auto& io, Is<Distribution> auto& one) {
  io("figure", one.figure);
  io("workload", one.workload);
  io("unit", one.unit);
  io("higher_is_better", one.higher_is_better);
  io("count", one.count);
  io("min", one.min);
  io("median", one.median);
  io("max", one.max);
  io("spread", one.spread);
  io("limit", one.limit);
}

void fields(const auto& io, Is<Group> auto& group) {
  io("model", group.model);
  io("count", group.count);
  io("figures", group.figures);
}

void fields(const auto& io, Is<SlowFigure> auto& slow) {
  io("figure", slow.figure);
  io("value", slow.value);
  io("median", slow.median);
  io("unit", slow.unit);
  io("standing", slow.standing);
}

void fields(const auto& io, Is<Outlier> auto& outlier) {
  io("member", outlier.member);
  io("host", outlier.host);
  io("device", outlier.device);
  io("uuid", outlier.uuid);
  io("cause", outlier.likely.cause);
  io("evidence", outlier.likely.evidence);
  io("remedy", outlier.likely.remedy);
  io("figures", outlier.figures);
}

void fields(const auto& io, Is<Fleet> auto& fleet) {
  io("outliers", fleet.outliers);
  io("missing", fleet.missing);
  io("warnings", fleet.warnings);
  io("groups", fleet.groups);
  io("members", fleet.members);
}

}  // namespace gpuscope::fleet
