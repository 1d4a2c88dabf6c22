#include "render/pages.hpp"

#include <simdutf.h>

#include <utility>

#include "base/json.hpp"
#include "render/page_formats.hpp"

namespace gpuscope::render {

std::vector<output::Page> to_pages(const Document& document, const std::filesystem::path& page) {
  std::vector<output::Page> pages;
  for (PageFormat* const format : kPageFormats) {
    for (output::Page& one : format(document, page)) {
      // Names from a capture can hold any bytes. The JSON library replaces what is not UTF-8.
      if (!simdutf::validate_utf8(one.contents.data(), one.contents.size())) {
        one.contents = Json::parse(dump(Json(one.contents))).get<std::string>();
      }
      pages.push_back(std::move(one));
    }
  }
  return pages;
}

}  // namespace gpuscope::render
