#include "cli/help.hpp"

#include <sstream>
#include <string>

namespace gpuscope::cli {
namespace {

class HelpFormatter final : public CLI::Formatter {
 public:
  HelpFormatter() {
    enable_footer_formatting(false);
    enable_default_flag_values(false);
  }

  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    std::string text = CLI::Formatter::make_help(app, std::move(name), mode);
    for (std::size_t at = 0; (at = text.find("\n\n\n", at)) != std::string::npos;) {
      text.erase(at, 1);
    }
    return text;
  }

  std::string make_footer(const CLI::App* app) const override {
    std::istringstream lines(app->get_footer());
    std::ostringstream text;
    for (std::string line; std::getline(lines, line);) {
      text << '\n';
      if (line.starts_with(' ')) {
        text << line;
      } else {
        CLI::detail::streamOutAsParagraph(text, line, get_footer_paragraph_width());
      }
    }
    return text.str() + '\n';
  }
};

}  // namespace

std::shared_ptr<CLI::FormatterBase> help_formatter() { return std::make_shared<HelpFormatter>(); }

}  // namespace gpuscope::cli
