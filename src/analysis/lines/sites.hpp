#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "analysis/diagnosis.hpp"
#include "analysis/trace/trace.hpp"

namespace gpuscope::analysis {

// Each operation keeps a copy of its names, so longer ones are cut.
inline constexpr std::size_t kLongestNameBytes = 1024;

// Of a stack, from the innermost. A Trainer's has about a hundred. With no bound, a recursion that
// launches at each level would take quadratic time.
inline constexpr int kMostFramesOfASite = 400;

// These only pass a call on.
bool is_framework_file(std::string_view file);

// Where in the program some of the GPU's work comes from.
struct Site {
  std::optional<Where> where;    // The user's line.
  std::optional<Where> library;  // The innermost line of a library that it calls, PyTorch aside.
  std::string module;            // The innermost nn.Module.
  const trace::Timeline* timeline = nullptr;
  trace::FrameId stack = 0;

  // The line that someone wrote the operator on.
  const std::optional<Where>& code() const { return library ? library : where; }
  // Whether any frame's text has one of these.
  bool passes_through(std::initializer_list<std::string_view> parts) const;
};

// With `has_lines` false, a frame's line is the first of its function. Within a backward pass, only
// the frames that the pass has called count.
Site site_of(const trace::Timeline& timeline, trace::FrameId stack, bool has_lines);

// "train.py:21 (main)".
std::string line_text(const Where& where);

// "transformers/models/llama/modeling_llama.py:70 (forward)".
std::string library_text(const Where& line);

// "Decoder.blocks.*.up (Linear)", or "Linear", so that a model's layers count as one.
std::string without_layer_numbers(std::string_view module);

}  // namespace gpuscope::analysis
