#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "analysis/diagnosis.hpp"
#include "base/json.hpp"
#include "base/maybe.hpp"
#include "tune/change.hpp"

namespace gpuscope::tune {

// Where the Python source of python/ is installed. Throws UsageError if it is not.
std::filesystem::path python_folder();

struct Patch {
  std::map<std::filesystem::path, std::string> files;  // As they are with the changes.
  std::string diff;
  std::filesystem::path root;  // The folder from which its paths count.
};

// Asks python/gpuscope_patcher.py, in the program's own Python, which alone can parse its source.
class Patcher {
 public:
  // `survey` is as the first run reported it. `folder` is for temporary files.
  Patcher(const Json& survey, const analysis::Diagnosis& diagnosis, std::filesystem::path folder);

  Maybe<std::vector<Change>> changes() const;

  // The same selection gives the same patch, even if the user has edited the files meanwhile.
  const Maybe<Patch>& patch_of(const Selection& changes);

 private:
  Maybe<Json> ask(const Json& request) const;
  Maybe<Patch> make_patch(const Selection& changes) const;

  Json request_;
  std::filesystem::path folder_;
  std::map<std::vector<std::string>, Maybe<Patch>> patches_;
};

}  // namespace gpuscope::tune
