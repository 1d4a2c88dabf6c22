#pragma once

#include "bench/meeting.hpp"
#include "bench/result_json.hpp"

namespace gpuscope::bench {

void fields(const auto& io, Is<Seat> auto& seat) {
  io("place", seat.place);
  io("neighbours", seat.neighbours);
}

void fields(const auto& io, Is<Meeting> auto& meeting) {
  io("section", meeting.section);
  io("step", meeting.step);
  io("text", meeting.text);
  io("number", meeting.number);
  io("binds", meeting.binds);
}

void fields(const auto& io, Is<Met> auto& met) {
  io("present", met.present);
  io("text", met.text);
  io("number", met.number);
  io("cards_out", met.cards_out);
}

void fields(const auto& io, Is<Trial> auto& trial) {
  io("collective", trial.collective);
  io("count", trial.count);
  io("calls_per_sample", trial.calls_per_sample);
  io("samples", trial.samples);
}

void fields(const auto& io, Is<Tried> auto& tried) {
  io("call_ms", tried.call_ms);
  io("wrong_outputs", tried.wrong_outputs);
  io("failure", tried.failure);
}

}  // namespace gpuscope::bench
