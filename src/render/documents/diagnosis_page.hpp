#pragma once

#include "analysis/diagnosis.hpp"
#include "render/document.hpp"
#include "render/json/page_data.hpp"

namespace gpuscope::render {

// The whole diagnosis, with each finding's source and the data of the page's views.
Document page_of(const analysis::Diagnosis& diagnosis, const PageData& data);

}  // namespace gpuscope::render
