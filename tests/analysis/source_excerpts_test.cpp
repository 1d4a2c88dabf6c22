#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "analysis/source/excerpts.hpp"
#include "analysis/source/pointed_lines.hpp"
#include "analysis/source/saved_source.hpp"
#include "analysis/source/source_files.hpp"
#include "base/os/scratch.hpp"

namespace gpuscope::analysis {
namespace {

SourceCode excerpts_in(const std::string& text, const std::vector<Where>& places) {
  Diagnosis diagnosis;
  for (const Where& where : places) {
    diagnosis.findings.emplace_back().where = where;
  }
  return excerpts_of(diagnosis, [&](const std::string& /*file*/) { return Maybe(text); });
}

std::string spans_of(const SourceCode& code) {
  std::string spans;
  for (const SourceExcerpt& one : code.excerpts) {
    spans += fmt::format("{} {}-{};", one.function, one.first_line,
                         one.first_line + std::ssize(one.lines) - 1);
  }
  return spans + code.remark.value_or("");
}

std::string spans_in(const std::string& text, const std::vector<Where>& places) {
  return spans_of(excerpts_in(text, places));
}

std::string python_function(const std::string& name, int line_count) {
  std::string text = fmt::format("def {}():\n", name);
  for (int line = 1; line < line_count; ++line) {
    text += "    work()\n";
  }
  return text;
}

constexpr const char* kPythonProgram = R"(import torch
class Model:
    @decorated(
        1)
    async def forward(self,
x):
        """Not code:
def other():
        """
# A comment.
        def inner():
            return 1
        return [y for y in
  x]

    def unrelated(self): pass
for batch in loader:
    step(batch)
else:
    done()
print("end")
)";

TEST(SourceExcerpts, ShowTheInnermostFunction) {
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 13, "forward"}}), "forward 3-14;");
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 3, "Model.forward", true}}), "forward 3-14;");
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 14, "<listcomp>"}}), "forward 3-14;");
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 11, "forward"}}), "forward 3-14;");
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 12, "inner"}}), "inner 11-12;");
  EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 18, "<module>"}}), "<module> 17-20;");
}

TEST(SourceExcerpts, NeverOverlapAndStartWithTheMainFindings) {
  EXPECT_EQ(spans_in(kPythonProgram,
                     {{"a.py", 12, "inner"}, {"a.py", 1, "<module>"}, {"a.py", 13, "forward"}}),
            "forward 3-14;<module> 1-1;");
}

TEST(SourceExcerpts, LeaveOutAnotherVersionOfAFile) {
  for (const Where& where : {Where{"a.py", 13, "backward"}, Where{"a.py", 13, "<module>"},
                             Where{"a.py", 18, "forward"}, Where{"a.py", 99, "<module>"}}) {
    EXPECT_EQ(spans_in(kPythonProgram, {{"a.py", 12, "inner"}, where}),
              "Left out a.py: another version than the one that ran.");
  }
}

TEST(SourceExcerpts, ShowOnlyPartsOfALongFunction) {
  const std::string text = python_function("f", 200);
  EXPECT_EQ(spans_in(text, {{"a.py", 100, "f"}, {"a.py", 198, "f"}, {"a.py", 108, "f"}}),
            "f 95-113;f 193-200;");
  EXPECT_EQ(spans_in(text, {{"a.py", 1, "f", true}}), "f 1-11;");
}

TEST(SourceExcerpts, AreLimitedInNumberAndInLines) {
  for (const auto& [line_count, shown] : {std::pair{2, 30}, std::pair{80, 15}}) {
    std::string text;
    std::vector<Where> places;
    for (int at = 0; at < 40; ++at) {
      places.push_back({"a.py", at * line_count + 2, fmt::format("f{}", at)});
      text += python_function(places.back().function, line_count);
    }
    const SourceCode code = excerpts_in(text, places);
    EXPECT_EQ(std::ssize(code.excerpts), shown);
    EXPECT_THAT(code.remark.value_or(""), ::testing::HasSubstr("want of room"));
  }
}

TEST(SourceExcerpts, MaskALongLineBeforeItIsShortened) {
  const std::string text =
      fmt::format("go({:185}'0123456789abcdef0123456789abcdef', {:40})", "", "");
  const std::string line = excerpts_in(text, {{"a.py", 1, "<module>"}}).excerpts.at(0).lines.at(0);
  EXPECT_THAT(line, ::testing::HasSubstr("'***'"));
  EXPECT_EQ(line.size(), 200);
}

TEST(SourceExcerpts, DoNotDependOnTheEditorThatSavedTheFile) {
  EXPECT_THAT(excerpts_in("\xef\xbb\xbf"
                          "def f():\r\n\tgo()  # café\r\n",
                          {{"a.py", 2, "f"}})
                  .excerpts.at(0)
                  .lines,
              ::testing::ElementsAre("def f():", "    go()  # café"));
}

TEST(SourceExcerpts, ShowTheFunctionOfCppOrCuda) {
  const std::string text = R"(#include <vector>
namespace solver {
struct Grid {
 public:
  Grid() : a_{1}, b_{2} {
    fill("}");
  }
};
template <class T>
__global__ void relax(T* x,
                      Options options = {}) {
  if (x) {  // }
    run([] { go(); });
  }
}
}
)";
  EXPECT_EQ(spans_in(text, {{"a.cu", 13, "relax"}, {"a.cu", 6, "Grid"}}), "relax 9-15;Grid 5-7;");
}

TEST(SourceExcerpts, AreOfTheUsersLinesThatMatter) {
  const auto at = [](int line) { return Where{"a.py", line, "f"}; };
  Diagnosis diagnosis;
  diagnosis.findings = {{.where = at(1), .library = at(90)},
                        {.where = Where{"/site-packages/torch/nn.py", 91, "f"}}};
  diagnosis.program = Program{.error = Uncaught{"KeyError", at(2)}};
  diagnosis.per_step = PerStep{100, {{at(3), {}, 0.3, 0.3}, {at(92), {}, 0.4, 0}}, {}};
  diagnosis.lines = {
      {{at(4), 1, 0.005}, {{at(93), 1, 0.5}}}, {{at(94), 1, 0.004}, {}}, {{at(1), 1, 0.5}, {}}};
  diagnosis.memory =
      Memory{.peak_bytes = 1000, .at_peak = {{11, "other", at(5)}, {9, "other", at(95)}}};
  diagnosis.phases = {{.share = 0.05, .where = at(6)}, {.share = 0.04, .where = at(96)}};
  EXPECT_EQ(source::pointed_lines(diagnosis),
            (std::vector{at(1), at(2), at(3), at(4), at(5), at(6)}));
}

TEST(SourceSaved, JoinsThatOfRanksAndHoldsForItsRecordingAlone) {
  const os::ScratchFolder scratch;
  Diagnosis job;
  for (const int line : {100, 107}) {
    const std::filesystem::path folder = scratch.path() / std::to_string(line);
    std::filesystem::create_directory(folder);
    Diagnosis rank;
    rank.sources = {{folder / "recording.gpuscope", "gpuscope recording", "1-2"}};
    save_source(excerpts_in(python_function("f", 200), {{"a.py", line, "f"}, {"a.py", 9, "f"}}),
                rank);
    job.sources.push_back(rank.sources.front());
    job.findings.insert(job.findings.begin(), Finding{.where = Where{"a.py", line, "f"}});
  }
  EXPECT_EQ(spans_of(load_saved_source(job)), "f 102-112;f 95-101;");
  job.sources.back().fingerprint = "3-4";
  EXPECT_EQ(
      spans_of(load_saved_source(job)),
      "f 95-105;The source.json beside the recording is that of another recording. To see the "
      "rest of the source, run gpuscope analyze with --source DIR, where DIR holds the program.");
}

TEST(SourceFolder, GivesTheLongestEndingAndNothingElse) {
  namespace fs = std::filesystem;
  const os::ScratchFolder scratch;
  const fs::path top = scratch.path() / "project";
  fs::create_directories(top / "models");
  for (const char* const name : {"net.py", "models/net.py", "notes.txt", "../outside.py"}) {
    std::ofstream(top / name) << name;
  }
  std::ofstream(top / "huge.py") << std::string(2U << 20U, '#');
  fs::create_symlink("../outside.py", top / "link.py");
  fs::create_symlink("notes.txt", top / "notes.py");
  ASSERT_EQ(::mkfifo((top / "pipe.py").c_str(), 0600), 0);

  EXPECT_EQ(*find_source_under(top, "/there/models/net.py"), "models/net.py");
  EXPECT_EQ(*find_source_under(top / "", "C:\\there\\net.py"), "net.py");
  for (const std::string& name : std::vector<std::string>{
           "../outside.py", "models/../../outside.py", scratch.path() / "outside.py", "link.py",
           "notes.txt", "notes.py", "pipe.py", "huge.py", ""}) {
    EXPECT_FALSE(find_source_under(top, name)) << name;
  }
}

}  // namespace
}  // namespace gpuscope::analysis
