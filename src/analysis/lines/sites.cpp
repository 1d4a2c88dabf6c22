#include "analysis/lines/sites.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "analysis/lines/user_code.hpp"
#include "base/text.hpp"

namespace gpuscope::analysis {
namespace {

std::string_view within_its_package(std::string_view file) {
  constexpr std::string_view kPackagesFolder = "-packages/";
  const std::size_t at = file.rfind(kPackagesFolder);
  return at == std::string_view::npos ? file : file.substr(at + kPackagesFolder.size());
}

}  // namespace

bool is_framework_file(std::string_view file) {
  const std::string_view own = within_its_package(file);
  const std::string_view package = own.substr(0, own.find('/'));
  return package == "torch" || package == "triton" || package == "jax" || package == "cupy" ||
         package == "gpuscope_tune" || package == own || package.empty() || !file.ends_with(".py");
}

bool Site::passes_through(std::initializer_list<std::string_view> parts) const {
  trace::FrameId at = stack;
  for (int depth = 0; at != 0 && depth < kMostFramesOfASite;
       at = timeline->frames[at].caller, ++depth) {
    const std::string_view text = timeline->names[timeline->frames[at].name];
    if (contains_any(text.substr(0, 2 * kLongestNameBytes), parts)) {
      return true;
    }
  }
  return false;
}

Site site_of(const trace::Timeline& timeline, trace::FrameId stack, bool has_lines) {
  Site site{.timeline = &timeline, .stack = stack};
  const auto text_of = [&](trace::NameId name) {
    return shortened(timeline.names[name], kLongestNameBytes);
  };
  for (int depth = 0; stack != 0 && depth < kMostFramesOfASite;
       stack = timeline.frames[stack].caller, ++depth) {
    const trace::Frame& frame = timeline.frames[stack];
    // One that was gone before it could be named is known only by its address.
    if (frame.kind == trace::FrameKind::module && site.module.empty() &&
        !timeline.names[frame.function].starts_with("0x")) {
      site.module = text_of(frame.function);
    }
    if (site.where || frame.kind != trace::FrameKind::source) {
      continue;
    }
    const std::string_view file =
        std::string_view(timeline.names[frame.file]).substr(0, kLongestNameBytes);
    const std::string& function = timeline.names[frame.function];
    const auto line = [&] {
      Where where{text_of(frame.file), frame.line, text_of(frame.function)};
      where.line_starts_function = !has_lines && function != "<module>";
      return where;
    };
    if (is_user_file(file, /*has_folders=*/true)) {
      site.where = line();
    } else if (function == "_engine_run_backward") {
      break;
    } else if (!site.library && !is_framework_file(file)) {
      site.library = line();
    }
  }
  return site;
}

std::string line_text(const Where& where) {
  return fmt::format("{}:{} ({})", where.file.substr(where.file.rfind('/') + 1), where.line,
                     where.function);
}

std::string library_text(const Where& line) {
  return fmt::format("{}:{} ({})", within_its_package(line.file), line.line, line.function);
}

std::string without_layer_numbers(std::string_view module) {
  // A trace of PyTorch's own numbers the instances of each class.
  if (const std::size_t mark = module.find_last_not_of("0123456789");
      mark != std::string_view::npos && mark + 1 < module.size() && module[mark] == '_') {
    return std::string(module.substr(0, mark));
  }
  std::string name;
  for (std::size_t at = 0; at < module.size(); ++at) {
    name += module[at];
    if (module[at] != '.') {
      continue;
    }
    if (const std::size_t end =
            std::min(module.find_first_not_of("0123456789", at + 1), module.size());
        end > at + 1) {
      name += '*';
      at = end - 1;
    }
  }
  return name;
}

}  // namespace gpuscope::analysis
