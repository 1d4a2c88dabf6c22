#pragma once

#include <string_view>

namespace gpuscope {

// A file of data/, or a style sheet or the script of render/, by its name alone. cmake/Embed.cmake
// builds them in, and the script's hash as page.js.sha256.
std::string_view embedded_file(std::string_view name);

}  // namespace gpuscope
