#include "analysis/importers/nvtx.hpp"

#include <algorithm>
#include <string>

#include "analysis/importers/operator_inputs.hpp"
#include "base/text.hpp"

namespace gpuscope::trace {
namespace {

// From after `key` up to `end`, or else to the end of the text.
std::string_view nvtx_field(std::string_view text, std::string_view key, std::string_view end) {
  const std::size_t at = text.find(key);
  if (at == std::string_view::npos) {
    return {};
  }
  text.remove_prefix(at + key.size());
  return text.substr(0, text.find(end));
}

Operator pytorch_operator(TimelineBuilder& builder, std::string_view name,
                          std::string_view fields) {
  const std::string sizes(nvtx_field(fields, ", sizes = ", ", input_op_ids"));
  Operator op{.sequence = sequence_of(parse_integer(nvtx_field(fields, ", seq = ", ",")))};
  op.details = builder.operator_details(sizes, [&] {
    return OperatorDetails{parse_pytorch_inputs({.sizes = sizes}, builder.timeline().names)};
  });
  // The text has no forward thread. Autograd's nodes are named as in "MmBackward0".
  op.is_backward =
      op.sequence != kNoSequence && contains_any(name, {"Backward", "autograd::engine::"});
  return op;
}

Operator xla_operator(TimelineBuilder& builder, std::string_view text) {
  return {.details = builder.operator_details(std::string(text), [&] {
    const auto field = [&](std::string_view key) {
      std::string_view value = nvtx_field(text, key, "#");
      // A scope may hold commas too, but no field's name after them.
      for (std::size_t at = value.find(','); at < value.size(); at = value.find(',', at + 1)) {
        const std::size_t end = value.find_first_not_of("abcdefghijklmnopqrstuvwxyz_", at + 1);
        if (end > at + 1 && end < value.size() && value[end] == '=') {
          value = value.substr(0, at);
        }
      }
      return builder.name(value);
    };
    return OperatorDetails{
        .hlo = builder.hlo_op({field("hlo_op="), field("hlo_module="), field("#name=")})};
  })};
}

}  // namespace

void add_nvtx_range(TimelineBuilder& builder, const Span& span, std::uint32_t thread,
                    std::string_view text) {
  const std::string_view name = text.substr(
      0, std::min({text.find(", seq = "), text.find(", op_id = "), text.find(", sizes = ")}));
  const Range range{span, builder.name(name), 0, thread,
                    name.starts_with("aten::") ? RangeKind::operation : RangeKind::annotation};
  if (name.size() < text.size()) {
    builder.add(range, pytorch_operator(builder, name, text.substr(name.size())));
  } else if (text.ends_with('#') && contains_any(text, {"hlo_op=", "hlo_module="})) {
    builder.add(range, xla_operator(builder, text));
  } else {
    builder.add(range);
  }
}

}  // namespace gpuscope::trace
