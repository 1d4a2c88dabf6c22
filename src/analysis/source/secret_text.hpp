#pragma once

#include <string_view>
#include <vector>

namespace gpuscope::analysis::source {

// The parts of a string, a comment or a number that look like secrets wherever it stands.
std::vector<std::string_view> secrets_in_text(std::string_view text);

}  // namespace gpuscope::analysis::source
