#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "tune/launch.hpp"
#include "tune/tuning.hpp"

namespace gpuscope::tune {

struct Options {
  std::vector<std::string> command;
  double budget_s = 0;
  bool exact = false;
  bool has_network = false;
  Diagnose diagnose;
  // It is called often, with what is being done.
  std::function<void(const std::string&)> on_progress;
  std::function<void(const Trial&)> on_trial;
  launcher::OnHangNotice on_hang_notice;
};

struct Tuned {
  Tuning tuning;  // Its patch has no file yet.
  std::string diff;
};

// The unchanged program fails.
class ProgramFailed : public UsageError {
 public:
  ProgramFailed(const std::string& message, std::string output)
      : UsageError(message), output_(std::make_shared<std::string>(std::move(output))) {}

  const std::string& last_output() const { return *output_; }

 private:
  std::shared_ptr<const std::string> output_;  // An exception must not throw as it is copied.
};

// Call os::catch_stop_signals() first. Throws UsageError and os::CannotRun.
Tuned tune(const Options& options);

}  // namespace gpuscope::tune
