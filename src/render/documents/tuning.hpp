#pragma once

#include <string>

#include "render/document.hpp"
#include "tune/tuning.hpp"

namespace gpuscope::render {

Document document_of(const tune::Tuning& tuning, Extent extent);

// One line, for when the trial has ended.
std::string progress_text(const tune::Trial& trial);

}  // namespace gpuscope::render
