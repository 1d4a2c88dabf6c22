#include "tune/trial_report.hpp"

#include <chrono>

#include "base/os/files.hpp"
#include "tune/variables.hpp"

namespace gpuscope::tune {
namespace {

std::vector<std::vector<double>> samples_from(const Json& list) {
  std::vector<std::vector<double>> samples;
  for (const Json& sample : list) {
    const Json holder{{"values", sample}};
    JsonReader{&holder}("values", samples.emplace_back());
  }
  return samples;
}

}  // namespace

TrialFolder::TrialFolder(std::filesystem::path path) : path_(std::move(path)) {
  std::filesystem::remove_all(path_);
  std::filesystem::create_directory(path_);
}

std::string TrialFolder::variable_for(const TrialSettings& settings) const {
  Json json{{"folder", path_.string()},
            {"least_s", settings.least_s},
            {"first_step", settings.first_step},
            {"least_steps", settings.least_steps},
            {"perturbation", settings.perturbation},
            {"variables", performance_variables()}};
  JsonWriter{&json}("marker", settings.marker);
  return dump(json);
}

bool TrialFolder::has_seen_pytorch() const { return std::filesystem::exists(path_ / "pytorch"); }

bool TrialFolder::has_seen_steps() const { return std::filesystem::exists(path_ / "stepping"); }

bool TrialFolder::has_enough_steps() const {
  constexpr std::chrono::seconds kLongestExit(3);
  std::error_code absent;
  const auto ended = std::filesystem::last_write_time(path_ / "ended.json", absent);
  return std::filesystem::exists(path_ / "done.json") ||
         (!absent && std::filesystem::file_time_type::clock::now() - ended > kLongestExit);
}

std::optional<TrialReport> TrialFolder::report() const {
  const bool is_done = std::filesystem::exists(path_ / "done.json");
  const std::optional<std::string> text =
      os::read_file(path_ / (is_done ? "done.json" : "ended.json"));
  if (!text) {
    return std::nullopt;
  }
  const Json json = Json::parse(*text);
  TrialReport report{.results{samples_from(json.at("results").at("losses")),
                              samples_from(json.at("results").at("outputs")),
                              samples_from(json.at("results").at("batches"))},
                     .survey = json.at("survey")};
  const JsonReader read{&json};
  read("marker", report.marker);
  read("first_step", report.steps.first);
  read("steps_s", report.steps.times_s);
  report.one_time_s = json.at("warm_up_s").get<double>() + json.at("exit_delay_s").get<double>();
  read("draws_random_numbers", report.draws_random_numbers);
  read("peak_bytes", report.peak_bytes);
  read("faults", report.faults);
  return report;
}

}  // namespace gpuscope::tune
