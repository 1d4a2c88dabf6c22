#pragma once

#include <cstdint>
#include <string_view>

namespace gpuscope::analysis::source {

enum class Secrecy : std::uint8_t {
  none,
  possible,  // As `key` and `token`, which in a model are mostly attention's and a text's.
  likely,
};

// Of what is given to a variable, a key, a flag or a header of this name.
Secrecy secrecy_of(std::string_view name);

// Whether a value that is possibly a secret is more like one than like a word or a size.
bool is_unlike_a_word(std::string_view value);

}  // namespace gpuscope::analysis::source
