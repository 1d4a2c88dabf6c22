#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "analysis/diagnosis.hpp"
#include "analysis/exploration/exploration.hpp"
#include "analysis/source/source_code.hpp"

namespace gpuscope::render {

// What the page of a diagnosis holds beyond its report.json.
struct PageData {
  std::string views;  // As JSON.
  analysis::SourceCode source;
};

std::string views_json(const analysis::exploration::Exploration& exploration);

// For the page's script, as html/script/run.ts describes it. It has no "<".
std::string embedded_json(const analysis::Diagnosis& diagnosis, const PageData& data);

// From a page of this very diagnosis, so that making it again loses nothing.
std::optional<PageData> data_of_page(const std::filesystem::path& page,
                                     const analysis::Diagnosis& diagnosis);

}  // namespace gpuscope::render
