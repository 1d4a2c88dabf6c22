#pragma once

#include <string>
#include <string_view>

namespace gpuscope::analysis::source {

// With spaces for tabs, "\n" for any end of a line, and no byte order mark.
std::string clean_text(std::string_view bytes);

// Printable, and short enough for a page. A secret must be masked first, as its end may be what
// gives it away.
std::string shown_line(std::string_view line);

}  // namespace gpuscope::analysis::source
