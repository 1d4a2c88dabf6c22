#include "base/base64.hpp"

#include <simdutf.h>

namespace gpuscope {

std::string to_base64(std::string_view bytes) {
  std::string text(simdutf::base64_length_from_binary(bytes.size()), '\0');
  simdutf::binary_to_base64(bytes.data(), bytes.size(), text.data());
  return text;
}

}  // namespace gpuscope
