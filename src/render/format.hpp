#pragma once

#include <string>
#include <vector>

#include "render/document.hpp"

namespace gpuscope::render {

// What an output format implements. Each function gives the text of one part of a document, and
// must escape every string in it.
class Format {
 public:
  Format() = default;
  Format(const Format&) = delete;
  Format& operator=(const Format&) = delete;
  Format(Format&&) = delete;
  Format& operator=(Format&&) = delete;
  virtual ~Format() = default;

  std::string write(const Document& whole);

 protected:
  // These three get the text of what they hold.
  virtual std::string document(const Document& whole, const std::string& headline,
                               const std::string& sections) = 0;
  virtual std::string section(const Section& part, const std::string& panels) = 0;
  virtual std::string panel(const Panel& part, const std::string& blocks) = 0;

  virtual std::string paragraph(const Paragraph& block) = 0;
  virtual std::string list(const List& block) = 0;
  virtual std::string lines(const Lines& block) = 0;
  virtual std::string table(const Table& block) = 0;
  virtual std::string monospaced(const std::vector<std::string>& rows) = 0;

  // Unless a format can do better, these are made of the ones above.
  virtual std::string finding(const Finding& block);
  virtual std::string problems(const Problems& block);
  virtual std::string measurements(const Measurements& block);
  virtual std::string sweep(const Sweep& block);
  virtual std::string breakdown(const Breakdown& block);
  virtual std::string timeline(const Timeline& block);
  virtual std::string trends(const Trends& block);
  virtual std::string heatmap(const Heatmap& block);
  virtual std::string chart(const Chart& block);
  virtual std::string code(const Code& /*block*/) { return ""; }

  // That of the panel being written.
  const Section& current_section() const { return *section_; }

 private:
  std::string write(const std::vector<Block>& blocks);

  const Section* section_ = nullptr;
};

bool is_left_aligned(const Table& table, std::size_t column);

}  // namespace gpuscope::render
