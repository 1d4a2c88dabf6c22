#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "analysis/exploration/exploration.hpp"
#include "analysis/run.hpp"

namespace gpuscope::analysis::exploration {

// Fills the tables that all views refer to, with each distinct row once. A table that is full
// gives row 0, or a stack's outer frames alone.
class Tables {
 public:
  explicit Tables(Exploration& into) : into_(&into) {}

  Row name(std::string_view text);
  Row kernel(const std::string& whole_name);
  Row line(const std::optional<Where>& where);
  Row origin(const Site& site, Row op);
  Row op(const Run& run, int device, std::uint32_t operation, bool has_shapes);

  bool has_left_out() const { return has_left_out_; }

 private:
  Row stack(const trace::Timeline& timeline, trace::FrameId innermost);
  Row append_name(const std::string& text);
  bool has_room_for_name(std::string_view text);
  template <class Value>
  Row row_of(const Value& value, std::map<Value, Row>& known, std::vector<Value>& table);

  Exploration* into_;
  std::unordered_map<std::string, Row> names_{{"", 0}};
  std::unordered_map<std::string, Row> kernels_;
  std::map<Frame, Row> frames_{{Frame{}, 0}};
  std::map<Operator, Row> operators_{{Operator{}, 0}};
  std::map<Origin, Row> origins_{{Origin{}, 0}};
  std::map<std::pair<const trace::Timeline*, trace::FrameId>, Row> stacks_;
  std::size_t name_bytes_ = 0;
  bool has_left_out_ = false;
};

}  // namespace gpuscope::analysis::exploration
