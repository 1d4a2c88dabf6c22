#include "analysis/exploration/tables.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/lines/shown_frames.hpp"
#include "analysis/operators/kernel_name.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis::exploration {
namespace {

// With the bounds on samples and events, these keep a page under 5 MB.
constexpr std::size_t kMostTableRows = 15'000;
constexpr std::size_t kMostNameBytes = 500'000;
constexpr std::size_t kShortNameLetters = 70;

std::string shapes_of(const Operation& operation) {
  constexpr std::size_t kMostTensors = 4;
  std::string text;
  const std::vector<Tensor> tensors = operation.inputs.tensors();
  for (const Tensor& tensor : tensors | std::views::take(kMostTensors)) {
    text += (text.empty() ? "" : ", ") + sizes_text(tensor.sizes);
  }
  return text;
}

// PyTorch's own traces name a module by its class alone, so its path is that of its callers.
std::string module_path(const Site& site) {
  std::string path = without_layer_numbers(site.module);
  if (site.timeline == nullptr || path.empty() || contains_any(path, {".", "/"})) {
    return path;
  }
  std::string chain;
  trace::FrameId at = site.stack;
  for (int depth = 0; at != 0 && depth < kMostFramesOfASite;
       at = site.timeline->frames[at].caller, ++depth) {
    if (const trace::Frame& frame = site.timeline->frames[at];
        frame.kind == trace::FrameKind::module && chain.size() < kLongestTextBytes) {
      chain.insert(0, without_layer_numbers(site.timeline->names[frame.function]) +
                          (chain.empty() ? "" : "."));
    }
  }
  return chain.empty() ? path : chain;
}

}  // namespace

bool Tables::has_room_for_name(std::string_view text) {
  // As JSON within a page.
  const auto escaped = std::ranges::count_if(text, [](char letter) {
    return letter == '<' || letter == '"' || letter == '\\' ||
           static_cast<signed char>(letter) < ' ';
  });
  name_bytes_ += text.size() + 5 * static_cast<std::size_t>(escaped) + 3;
  has_left_out_ = has_left_out_ || name_bytes_ > kMostNameBytes;
  return name_bytes_ <= kMostNameBytes;
}

Row Tables::append_name(const std::string& text) {
  into_->names.push_back(text);
  return static_cast<Row>(into_->names.size() - 1);
}

Row Tables::name(std::string_view text) {
  const std::string cut = shortened(text, kLongestTextBytes);
  if (const auto known = names_.find(cut); known != names_.end()) {
    return known->second;
  }
  return has_room_for_name(cut) ? names_[cut] = append_name(cut) : 0;
}

Row Tables::kernel(const std::string& whole_name) {
  if (const auto known = kernels_.find(whole_name); known != kernels_.end()) {
    return known->second;
  }
  std::string brief = short_name(whole_name, kShortNameLetters);
  std::string whole = shortened(whole_name, kLongestTextBytes);
  // A kernel must have a row, or its time would pass for idle time.
  if (!has_room_for_name(brief + whole)) {
    brief = whole = "other kernels";
  }
  const auto [entry, is_new] = kernels_.try_emplace(whole == brief ? whole : whole_name);
  if (is_new) {
    entry->second = append_name(brief);
    append_name(whole);
  }
  return entry->second;
}

template <class Value>
Row Tables::row_of(const Value& value, std::map<Value, Row>& known, std::vector<Value>& table) {
  if (const auto found = known.find(value); found != known.end()) {
    return found->second;
  }
  if (table.size() >= kMostTableRows) {
    has_left_out_ = true;
    return 0;
  }
  table.push_back(value);
  return known[value] = static_cast<Row>(table.size() - 1);
}

Row Tables::line(const std::optional<Where>& where) {
  return where
             ? row_of(Frame{0, name(where->file), name(where->function), where->line, Owner::user},
                      frames_, into_->frames)
             : 0;
}

Row Tables::stack(const trace::Timeline& timeline, trace::FrameId innermost) {
  const auto [entry, is_new] = stacks_.try_emplace({&timeline, innermost});
  if (!is_new) {
    return entry->second;
  }
  for (const ShownFrame& shown : shown_frames(timeline, innermost)) {
    const trace::Frame& frame = timeline.frames[shown.frame];
    const bool has_line = frame.kind == trace::FrameKind::source;
    const Owner others = shown.is_framework ? Owner::framework : Owner::library;
    const Row row =
        row_of(Frame{entry->second, has_line ? name(timeline.names[frame.file]) : 0,
                     name(timeline.names[frame.function != 0 ? frame.function : frame.name]),
                     has_line ? frame.line : 0, shown.is_users ? Owner::user : others},
               frames_, into_->frames);
    if (row == 0) {
      break;
    }
    entry->second = row;
  }
  return entry->second;
}

Row Tables::origin(const Site& site, Row op) {
  const Row own_line = line(site.where);
  const Row frames = site.timeline != nullptr ? stack(*site.timeline, site.stack) : 0;
  return row_of(Origin{frames != 0 ? frames : own_line, own_line, op, name(module_path(site))},
                origins_, into_->origins);
}

Row Tables::op(const Run& run, int device, std::uint32_t operation, bool has_shapes) {
  const Operation& one = run.operators.all()[operation];
  if (one.name.empty()) {
    return 0;
  }
  const std::optional<ArithmeticRate> rate =
      multiplies(one.kind) ? run.operators.rate_of(one, device) : std::nullopt;
  return row_of(Operator{name(one.name), has_shapes ? name(shapes_of(one)) : 0,
                         name(one.uses_tf32 ? "tf32" : name_of(one.cost.dtype)), one.is_backward,
                         rate ? rate->attained.value : 0},
                operators_, into_->operators);
}

}  // namespace gpuscope::analysis::exploration
