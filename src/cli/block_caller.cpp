#include "cli/block_caller.hpp"

#include <unistd.h>

#include <memory>

#include "base/json.hpp"
#include "base/os/line_socket.hpp"

namespace gpuscope::cli {

launcher::Block block_of_caller(const std::filesystem::path& folder) {
  using Names = std::map<std::string, std::string>;
  const auto caller = std::make_shared<os::LineSocket>(os::Descriptor(STDIN_FILENO));
  return {[caller, folder = std::filesystem::absolute(folder)](const std::string& settings) {
            caller->send(dump({{"settings", settings}, {"folder", folder.string()}}));
          },
          [caller]() -> std::optional<Names> {
            if (const std::optional<std::string> line = caller->read_line(0)) {
              return Json::parse(*line).get<Names>();
            }
            return caller->finished() ? std::optional(Names{}) : std::nullopt;
          }};
}

}  // namespace gpuscope::cli
