#pragma once

#include <string>
#include <vector>

#include "bench/result.hpp"
#include "compare/runs.hpp"
#include "diagnose/diagnosis.hpp"
#include "fleet/fleet.hpp"

namespace gpuscope::report {

struct Pages {
  std::string html;
  std::string markdown;
};

// `history` is the device's latest runs, ending with this one.
Pages to_pages(const bench::BenchResult& result, const std::vector<bench::BenchResult>& history);

Pages to_pages(const diagnose::Diagnosis& diagnosis);

Pages to_pages(const fleet::Fleet& fleet);

struct Picture {
  std::string name;
  std::string svg;
};

struct WriteUp {
  Pages pages;
  std::vector<Picture> pictures;  // Files that the Markdown expects beside it.
};

// The pictures' names start with `stem`, so that two write-ups can share a folder.
WriteUp to_write_up(const compare::RunComparison& comparison, const std::string& stem);

}  // namespace gpuscope::report
