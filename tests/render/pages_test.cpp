#include "render/pages.hpp"

#include <gmock/gmock.h>

#include <set>

#include "render/terminal/terminal.hpp"

namespace gpuscope::render {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// With `name` in every string of every kind of block.
Document document_full_of(const std::string& name) {
  Chart chart({name, name, name, name}, Axis::linear(0, 1), Axis::linear(0, 1));
  chart.add_band(0, 1, name);
  chart.add_bar(0, 1, 1, name);
  chart.add_dot({}, name, name);
  chart.add_label({}, name, name);
  chart.add_legend(name, name);
  chart.set_options({.image = name, .summary = name, .sparkline{0, 100}});
  const Text text = Text(name) + Text(name, Tone::bad) + Text(name, Tone::quiet);
  const Lines lines{{{name, text}}};
  const Measurements::Row measured{name, Tone::bad, {},   name, name,
                                   name, name,      name, name, Measurements::Bar{.tip = name},
                                   name, {text}};
  const std::vector<Block> blocks{
      Paragraph{text},
      List{{text}},
      lines,
      Table{{name}, {{text}}},
      Finding{name, name, name, {text}, lines},
      Problems{{{name, name, name}}},
      Measurements{{name, name, name, name, name, name}, {measured, {name, Tone::bad, text}}},
      Sweep{name, {name}, {{name, {{name, name, name}}}}, name},
      Breakdown{{name, name, name, name}, {{name, 1, name, name}}},
      Timeline{1, {{name, {{0, 1, name, name}}}}},
      Trends{{name, name, name, name, name}, {{name, name, name, {{{}, name}}, name, name}}},
      Heatmap{{name}, {{name, {{name, name}}}}},
      Code{{{1, name, true}}},
      chart};
  std::set<std::size_t> kinds;
  for (const Block& block : blocks) {
    kinds.insert(block.index());
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Block>);
  const Section section{
      name, name, name, {{name, name}}, Section::Layout::grid, {Panel(text, blocks, text)}, name};
  return {text, Tone::bad, {text}, Score{name, name, name, name}, {lines}, {section}, name};
}

TEST(Pages, NoStringOfAnyBlockBecomesMarkup) {
  const Document document = document_full_of("\"><x y>\x1b[2J\xff[a](b)");
  const std::vector<output::Page> pages = to_pages(document, "out/report.html");
  ASSERT_EQ(pages.size(), 3U);
  for (const output::Page& page : pages) {
    EXPECT_EQ(page.file.parent_path(), "out");
    EXPECT_THAT(page.contents, HasSubstr("&lt;x y&gt;"));
    for (const char* const raw : {"<x", "\x1b", "\xff"}) {
      EXPECT_THAT(page.contents, Not(HasSubstr(raw))) << page.file;
    }
  }
  EXPECT_THAT(pages[1].contents, Not(HasSubstr("[a](b)")));
  EXPECT_THAT(to_terminal(document, {}), Not(HasSubstr("\x1b")));
}

TEST(Pages, WhatHoldsNothingIsLeftOut) {
  const Document document{
      .title = "Title",
      .sections{{.title = "Empty", .panels{Table{{"Heading"}}, Panel("Hollow", {List{}})}},
                {.title = "Kept", .panels{Panel("Skipped", {}, "no GPU")}}}};
  const std::vector<output::Page> pages = to_pages(document, "report.html");
  EXPECT_THAT(pages[0].contents, Not(::testing::ContainsRegex("Empty|Heading|Hollow")));
  EXPECT_EQ(pages[1].contents, "# Title\n\n## Kept\n\n### Skipped\n\n_no GPU_\n");
  EXPECT_EQ(to_terminal(document, {}), "Title\n\nKept\nSkipped  no GPU\n");
}

}  // namespace
}  // namespace gpuscope::render
