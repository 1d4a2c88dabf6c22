#include <array>
#include <string_view>

#include "base/base64.hpp"
#include "base/embedded.hpp"
#include "render/charts/svg.hpp"
#include "render/format.hpp"
#include "render/html/graphics.hpp"
#include "render/html/markup.hpp"
#include "render/page_formats.hpp"

namespace gpuscope::render {
namespace {

// base/output/checksum.cpp knows a page that has no checksum by the start of its footer.
constexpr std::string_view kPage = R"(<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:{}">
<link rel="icon" href="data:,">
<title>{} · gpuscope</title>
<style>
{}{}{}{}</style>
</head>
<body>
<main>
<header class="card verdict {}">
<div class="headline">
{}</div>
{}{}</header>
{}
<footer class="quiet">Made by gpuscope. {}</footer>
</main>
{}</body>
</html>
)";

// A tick, a question mark or an exclamation mark.
std::string_view sign_path(Tone verdict) {
  if (verdict == Tone::good) {
    return "M13 23l6 6 12-13";
  }
  return verdict == Tone::plain ? "M16 17a6 6 0 1 1 9 5c-2 1-3 2-3 4m0 6v.1" : "M22 12v13m0 7v.1";
}

std::string score_html(const Score& score) {
  return xml(
      score.remark.empty()
          ? R"(<p class="score" title="{0}"><b>{2}</b> <span>{1}</span></p>)"
          : R"(<p class="score" title="{0}"><span>{1}</span> <b>{2}</b> <span>{3}</span></p>)",
      score.tip, score.name, score.value, score.remark);
}

std::string tiles_html(const std::vector<Score>& figures) {
  std::string html;
  for (const Score& figure : figures) {
    html += score_html(figure);
  }
  return html.empty() ? "" : "<div class=\"tiles\">" + html + "</div>\n";
}

// No script may run but ours, which the policy names by its hash.
std::string script_policy() {
  const std::string_view digits = embedded_file("page.js.sha256");
  std::string hash;
  for (std::size_t at = 0; at < digits.size(); at += 2) {
    hash += static_cast<char>(std::stoi(std::string(digits.substr(at, 2)), nullptr, 16));
  }
  return fmt::format("; script-src 'sha256-{}'", to_base64(hash));
}

std::string scripts_html(const std::string& run_data) {
  return fmt::format(
      "<noscript><p class=\"quiet\">With scripts on, this page also has the source, a timeline, a "
      "flame graph and a roofline.</p></noscript>\n{}{}</script>\n"
      "<script type=\"module\">{}</script>\n",
      kRunDataTag, run_data, embedded_file("page.js"));
}

std::string title_html(const Document& whole) {
  std::string html = xml(R"(<svg class="sign" viewBox="0 0 44 44" aria-hidden="true">)"
                         R"(<circle cx="22" cy="22" r="22"/><path d="{}"/></svg>)"
                         "\n<div><h1>",
                         sign_path(whole.verdict));
  for (const Span& span : whole.title.spans()) {
    // A name that is written from right to left must not take its neighbours along.
    html += xml("<{0}>{1}</{0}>", span.tone == Tone::plain ? "bdi" : "strong", span.text);
  }
  html += "</h1>\n";
  for (const Text& subtitle : whole.subtitles) {
    html += "<p>" + html_of(subtitle) + "</p>\n";
  }
  html += "</div>\n";
  return whole.score ? html + score_html(*whole.score) : html;
}

class HtmlFormat : public Format {
 protected:
  std::string document(const Document& whole, const std::string& headline,
                       const std::string& sections) override {
    const bool has_views = !whole.run_data.empty();
    return xml(
        kPage, Markup{has_views ? script_policy() : ""}, whole.title.plain(), Markup{chart_css()},
        Markup{embedded_file("page.css")}, Markup{embedded_file("blocks.css")},
        Markup{has_views ? embedded_file("views.css") : ""}, class_of(whole.verdict),
        Markup{title_html(whole)}, Markup{headline}, Markup{tiles_html(whole.figures)},
        Markup{sections}, whole.footnote, Markup{has_views ? scripts_html(whole.run_data) : ""});
  }

  std::string section(const Section& part, const std::string& panels) override {
    constexpr std::array kLayouts{"stacked", "grid", "columns", "card strips"};
    std::string html = part.id.empty() ? "\n<section>\n" : xml("\n<section id=\"{}\">\n", part.id);
    if (!part.title.empty()) {
      html += xml(R"(<div class="heading"><h2>{}</h2><p class="legend">{}{}</p></div>)", part.title,
                  joined({part.note, part.footnote}, " ").plain(), Markup{html_of(part.legend)});
    }
    return html + xml("<div class=\"{}\">\n{}</div>\n</section>\n",
                      kLayouts.at(static_cast<std::size_t>(part.layout)), Markup{panels});
  }

  std::string panel(const Panel& part, const std::string& blocks) override {
    // Strips share one card, and trends have one each.
    if (current_section().layout == Section::Layout::strips ||
        (part.blocks.size() == 1 && std::holds_alternative<Trends>(part.blocks.front()))) {
      return blocks;
    }
    const std::string title = part.title.empty()
                                  ? ""
                                  : xml("<h3>{} <small>{}</small></h3>\n",
                                        Markup{html_of(part.title)}, Markup{html_of(part.note)});
    return "<div class=\"card\">\n" + title + blocks + "</div>\n";
  }

  std::string paragraph(const Paragraph& block) override {
    return "<p>" + html_of(block.text) + "</p>\n";
  }

  std::string list(const List& block) override {
    std::string html = "<ul>\n";
    for (const Text& row : block.rows) {
      html += "<li>" + html_of(row) + "</li>\n";
    }
    return html + "</ul>\n";
  }

  std::string lines(const Lines& block) override {
    if (block.kind == Lines::Kind::stacked) {
      List items;
      for (const Line& line : block.rows) {
        items.rows.push_back(Text(line.label + ":", Tone::strong) + " " + line.text);
      }
      return list(items);
    }
    std::string html = block.kind == Lines::Kind::facts ? "<dl>\n" : "<dl class=\"lines\">\n";
    for (const Line& line : block.rows) {
      html += xml("<dt>{}</dt><dd>{}</dd>\n", line.label, Markup{html_of(line.text)});
    }
    return html + "</dl>\n";
  }

  std::string table(const Table& block) override {
    const auto alignment = [&](std::size_t at) {
      return Markup{is_left_aligned(block, at) ? R"( class="left")" : ""};
    };
    std::string html = R"(<table class="table"><thead><tr>)";
    for (std::size_t at = 0; at < block.headings.size(); ++at) {
      html += xml("<th{}>{}</th>", alignment(at), block.headings[at]);
    }
    html += "</tr></thead>\n";
    for (const std::vector<Text>& row : block.rows) {
      html += "<tr>";
      for (std::size_t at = 0; at < block.headings.size(); ++at) {
        html += xml(R"(<td{} data-label="{}">{}</td>)", alignment(at), block.headings[at],
                    Markup{html_of(row.at(at))});
      }
      html += "</tr>\n";
    }
    return html + "</table>\n";
  }

  std::string monospaced(const std::vector<std::string>& rows) override {
    std::string html = "<pre>";
    for (const std::string& row : rows) {
      html += xml("{}\n", row);
    }
    return html + "</pre>\n";
  }

  std::string finding(const Finding& block) override {
    std::string figures;
    for (const Text& figure : block.figures) {
      figures += "<span>" + html_of(figure) + "</span> ";
    }
    return xml(R"(<article class="finding">
<h3><i class="key" data-cause="{}"></i><span>{}</span> <small>{}</small></h3>
<p class="figures">{}</p>
{}</article>
)",
               block.cause, block.title, joined({block.cause, block.outcome}, ": ").plain(),
               Markup{figures}, Markup{lines(block.details)});
  }

  std::string problems(const Problems& block) override {
    std::string html = "<ul class=\"problems\">\n";
    for (const Problems::Row& row : block.rows) {
      html += xml("<li><span class=\"cause\">{}</span><p><b>{}</b> {}</p></li>\n", row.cause,
                  sentence(row.evidence), sentence(row.remedy));
    }
    return html + "</ul>\n";
  }

  std::string sweep(const Sweep& block) override {
    std::string html =
        xml(R"(<table class="sweep"><caption>{}</caption><thead><tr><td></td>)", block.title);
    for (const std::string& heading : block.headings) {
      html += xml("<th>{}</th>", heading);
    }
    html += "</tr></thead>\n";
    for (const Sweep::Row& row : block.rows) {
      html += xml("<tr><th>{}</th>", row.label);
      for (const Sweep::Cell& cell : row.cells) {
        html += xml(R"(<td title="{}"><b>{}</b> <small>{}</small></td>)", cell.error, cell.value,
                    cell.remark);
      }
      html += "</tr>\n";
    }
    return html + xml("</table>\n<p class=\"conclusion\">{}</p>\n", block.conclusion);
  }

  std::string code(const Code& block) override {
    std::string html = R"(<div class="code">)";
    for (const Code::Row& row : block.rows) {
      html += xml("<{0}><small>{1}</small><span>{2}</span></{0}>\n", row.is_marked ? "mark" : "p",
                  row.number, row.text);
    }
    html += "</div>\n";
    return block.caveat.empty() ? html : html + xml("<p><small>{}</small></p>\n", block.caveat);
  }

  std::string measurements(const Measurements& block) override { return drawn(block); }
  std::string breakdown(const Breakdown& block) override { return drawn(block); }
  std::string timeline(const Timeline& block) override { return drawn(block); }
  std::string trends(const Trends& block) override { return drawn(block); }
  std::string heatmap(const Heatmap& block) override { return drawn(block); }
  std::string chart(const Chart& block) override { return drawn(block); }
};

}  // namespace

std::vector<output::Page> html_pages(const Document& document, const std::filesystem::path& page) {
  return {{page, HtmlFormat().write(document)}};
}

}  // namespace gpuscope::render
