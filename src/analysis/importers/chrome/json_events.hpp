#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "analysis/importers/chrome/event.hpp"
#include "analysis/importers/chrome/json_pieces.hpp"

namespace gpuscope::trace {

// Parses batches of a Chrome trace's events, and keeps its memory from one to the next.
class JsonEvents {
 public:
  JsonEvents();
  JsonEvents(const JsonEvents&) = delete;
  JsonEvents& operator=(const JsonEvents&) = delete;
  JsonEvents(JsonEvents&&) = delete;
  JsonEvents& operator=(JsonEvents&&) = delete;
  ~JsonEvents();

  // The events point into the batch, and last until the next.
  void parse(JsonBatch& batch);
  std::span<const Event> events() const { return {events_.data(), count_}; }
  std::int64_t invalid() const { return invalid_; }

  // Each object of an array. False if that is not valid JSON.
  static bool parse_objects(std::string array, const std::function<void(const Arguments&)>& take);

 private:
  struct Parser;

  void parse_array(std::string& text, std::size_t& done);

  std::unique_ptr<Parser> parser_;
  std::vector<Event> events_;
  std::size_t count_ = 0;
  std::int64_t invalid_ = 0;
  std::deque<std::string> texts_;  // What the events point to besides.
};

}  // namespace gpuscope::trace
