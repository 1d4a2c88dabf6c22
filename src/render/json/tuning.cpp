#include "render/json/tuning.hpp"

#include "render/json/stored.hpp"
#include "tune/tuning_json.hpp"

namespace gpuscope::render {
namespace {

constexpr StoredFormat kTuningFormat{"gpuscope-tuning/1", "a report of `tune`",
                                     "tune the program again"};

}  // namespace

std::string to_json(const tune::Tuning& tuning) {
  Json report = stored_head(kTuningFormat);
  report.update(Json(tuning));
  return dump(report, 2) + "\n";
}

tune::Tuning load_tuning(const std::filesystem::path& path) {
  tune::Tuning tuning;
  read_stored(path, kTuningFormat, [&](const Json& report) { report.get_to(tuning); });
  return tuning;
}

}  // namespace gpuscope::render
