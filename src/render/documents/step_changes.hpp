#pragma once

#include <optional>

#include "analysis/compare/step_changes.hpp"
#include "render/document.hpp"

namespace gpuscope::render {

// For the pages of `compare` and `tune`. `remedy` is a sentence for where there are none.
Section step_changes_section(const std::optional<compare::StepChanges>& changes,
                             const std::string& remedy);

}  // namespace gpuscope::render
