#include "tune/patcher.hpp"

#include <fmt/format.h>

#include "analysis/diagnosis_json.hpp"
#include "base/errors.hpp"
#include "base/os/files.hpp"
#include "base/os/host.hpp"
#include "base/os/library.hpp"
#include "base/os/tool.hpp"
#include "base/text.hpp"
#include "tune/choice.hpp"

namespace gpuscope::tune {
namespace {

constexpr const char* kPatcherScript = "gpuscope_patcher.py";

Change change_from(const Json& json) {
  const std::map<std::string, Effect> effects{{"none", Effect::none},
                                              {"data", Effect::data},
                                              {"rounding", Effect::rounding},
                                              {"tf32", Effect::tf32},
                                              {"bf16", Effect::bf16}};
  Change change{.effect = effects.at(json.at("effect").get<std::string>())};
  const JsonReader read{&json};
  read("name", change.name);
  read("title", change.title);
  read("share", change.share);
  read("least_share", change.least_share);
  read("may_be_hidden", change.may_be_hidden);
  read("compiles", change.compiles);
  read("needs", change.needs);
  read("brings", change.brings);
  read("replaces", change.replaces);
  read("places", change.places);
  read("obstacle", change.obstacle);
  return change;
}

}  // namespace

std::filesystem::path python_folder() {
  std::filesystem::path folder = os::own_library_folder() / "site-packages";
  if (!std::filesystem::exists(folder / kPatcherScript)) {
    throw UsageError(fmt::format("{:?} is missing; install gpuscope again", folder.string()));
  }
  return folder;
}

Patcher::Patcher(const Json& survey, const analysis::Diagnosis& diagnosis,
                 std::filesystem::path folder)
    : request_{{"survey", survey},
               {"diagnosis", diagnosis},
               {"cores", os::describe_host().cores},
               {"folder", folder.string()}},
      folder_(std::move(folder)) {}

Maybe<Json> Patcher::ask(const Json& request) const {
  const std::filesystem::path question = folder_ / "request.json";
  const std::filesystem::path answer = folder_ / "answer.json";
  const std::filesystem::path log = folder_ / "patcher.log";
  os::replace_file(question, dump(request));
  // None of the user's code runs in it, and it writes no bytecode.
  if (!os::run_tool(request.at("survey").at("python").get<std::string>(),
                    {"-B", "-E", "-S", python_folder() / kPatcherScript, question, answer}, log)) {
    const std::vector<std::string> lines = split(os::read_file(log).value_or(""), "\n");
    return Missing{fmt::format("the patcher failed ({})",
                               lines.empty() ? "it did not start" : shortened(lines.back(), 200))};
  }
  const Json reply = Json::parse(os::read_file(answer).value_or(""));
  if (reply.contains("error")) {
    return Missing{reply.at("error").get<std::string>()};
  }
  return reply;
}

Maybe<std::vector<Change>> Patcher::changes() const {
  const Maybe<Json> reply = ask(request_);
  if (!reply) {
    return Missing{reply.reason()};
  }
  std::vector<Change> changes;
  std::ranges::transform(reply->at("changes"), std::back_inserter(changes), change_from);
  return changes;
}

Maybe<Patch> Patcher::make_patch(const Selection& changes) const {
  Json request = request_;
  request["chosen"] = names_of(changes);
  request["variables"] = Json::object();
  for (const auto& [name, value] : variables_of(changes)) {
    JsonWriter{&request["variables"]}(name, value);
  }
  const Maybe<Json> reply = ask(request);
  if (!reply) {
    return Missing{reply.reason()};
  }
  Patch patch{.diff = os::read_file(folder_ / "diff").value_or(""),
              .root = reply->at("root").get<std::string>()};
  for (int number = 0; const Json& file : reply->at("files")) {
    patch.files[file.get<std::string>()] =
        os::read_file(folder_ / std::to_string(number++)).value_or("");
  }
  if (patch.files.empty()) {
    return Missing{"no line that sets it was found in the script"};
  }
  return patch;
}

const Maybe<Patch>& Patcher::patch_of(const Selection& changes) {
  const std::vector<std::string> names = names_of(changes);
  if (!patches_.contains(names)) {
    patches_.emplace(names, make_patch(changes));
  }
  return patches_.at(names);
}

}  // namespace gpuscope::tune
