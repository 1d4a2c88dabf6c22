#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis.hpp"
#include "base/os/program.hpp"
#include "base/os/scratch.hpp"
#include "profiler/launcher/hang_notice.hpp"
#include "tune/trial_report.hpp"

// Runs the user's program once, in a sandbox, and ends it as soon as it has shown enough.
namespace gpuscope::tune {

// Of a recording's files. It may throw.
using Diagnose = std::function<analysis::Diagnosis(const std::vector<std::filesystem::path>&)>;

struct Launch {
  std::optional<TrialSettings> trial;  // Nothing for a program whose steps only a recording shows.
  bool is_recorded = false;
  os::Variables variables;
  std::map<std::filesystem::path, std::string> files;
  double limit_s = 0;
};

struct Launched {
  std::optional<TrialReport> report;
  std::optional<analysis::Diagnosis> diagnosis;
  std::optional<std::string> failure;  // It follows "the run".
  std::string last_output;             // It may hold the program's data, so it is never stored.
  bool reached_limit = false;
  bool wanted_network = false;
  double wall_s = 0;
};

class Launcher {
 public:
  struct Listener {
    std::function<void()> on_wait;  // Called again and again while the program runs.
    launcher::OnHangNotice on_hang_notice;
  };

  Launcher(std::vector<std::string> command, bool has_network, Diagnose diagnose,
           Listener listener);

  // Throws os::CannotRun.
  Launched launch(const Launch& how) const;

  // For temporary files.
  const std::filesystem::path& folder() const { return scratch_.path(); }

 private:
  os::Variables variables_for(const Launch& how, const TrialFolder& messages) const;

  std::vector<std::string> command_;
  bool has_network_;
  Diagnose diagnose_;
  Listener listener_;
  os::ScratchFolder scratch_;
  os::RemovalOnKill removal_{scratch_.path()};
};

}  // namespace gpuscope::tune
