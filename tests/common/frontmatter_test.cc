#include "common/skill/frontmatter.h"

#include <optional>
#include <random>

#include "common/base/json.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/skill/frontmatter_syntax.h"
#include "tests/support/testing.h"

namespace deft {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

SkillReading Read(std::string_view yaml, Reading reading = Reading::kLenient) {
  return ReadFrontmatter(fmt::format("---\n{}\n---\nBody\n", yaml), reading, "SKILL.md", "pdf");
}

// "<code>@<line>" for each diagnostic.
std::vector<std::string> Faults(const SkillReading& reading) {
  std::vector<std::string> faults;
  for (const v1::Diagnostic& diagnostic : reading.diagnostics) {
    faults.push_back(fmt::format("{}@{}", diagnostic.code(), diagnostic.line()));
  }
  return faults;
}

json::value AsJson(const google::protobuf::Message& message) { return *ParseJson(ToJson(message)); }

TEST(FrontmatterTest, EachFaultHasItsLineAndItsWeightInEachReading) {
  const struct {
    std::string yaml;
    std::string_view fault;
    bool valid;
    bool loads;
  } cases[] = {
      {"description: D", "missing-field@1", false, false},
      {"name: pdf\ndescription:", "empty-field@3", false, false},
      {"name: pdf\ndescription: null", "empty-field@3", true, false},
      {"name: pdf\ndescription:\n  - D", "not-text@3", false, false},
      {"name: pdf\ndescription: \"D", "invalid-yaml@3", false, false},
      {"name: pdf\ndescription: D\x01", "invalid-yaml@3", false, false},
      {"name:pdf", "not-a-map@2", false, false},
      {"name: other\ndescription: D", "name-mismatch@2", false, true},
      {"name: pdf\ndescription: Use when: x", "unquoted-value@3", false, true},
      {"name: pdf\ndescription: " + std::string(1025, 'x'), "description-too-long@3", false, true},
      {"name: pdf\ndescription: D\n\nmodel: big", "unknown-key@5", false, true},
      {"name: pdf\ndescription: D\ndescription: E", "duplicate-key@4", false, true},
      {"name: pdf\ndescription: D\nallowed-tools: [Read]", "flow-style@4", false, true},
      {"name: pdf\ndescription: &d D\nlicense: *d", "anchor@3", false, true},
      {"name: pdf\ndescription: D\nmetadata:\n  a:\n    b: c", "nested-metadata@5", true, true},
      {"name: pdf\ndescription: D\nmetadata: text", "metadata-not-map@4", true, true},
  };
  for (const auto& [yaml, fault, valid, loads] : cases) {
    SCOPED_TRACE(yaml);
    EXPECT_THAT(Faults(Read(yaml)), ElementsAre(fault));
    EXPECT_EQ(Read(yaml, Reading::kStrict).ok(), valid);
    EXPECT_EQ(Read(yaml).ok(), loads);
  }
}

TEST(FrontmatterTest, AllFieldErrorsAreReportedTogether) {
  EXPECT_THAT(Faults(Read("name: -PDF_\nextra: x", Reading::kStrict)),
              ElementsAre("missing-field@1", "name-case@2", "name-hyphens@2", "name-characters@2",
                          "name-mismatch@2", "unknown-key@3"));
}

TEST(FrontmatterTest, UnquotedValuesAreRecoveredAsWritten) {
  constexpr struct {
    std::string_view written;
    std::string_view read;
  } kCases[] = {
      {"Use when: it's due # soon", "Use when: it's due # soon"},
      {"First line\n  TRIGGER when: x\n  last", "First line TRIGGER when: x last"},
      {"Ends with:", "Ends with:"},
      {"[WIP] Totals", "[WIP] Totals"},
      {"[WIP]", "[WIP]"},
      {"{a} or {b}", "{a} or {b}"},
      {"\"Quoted\" start", "\"Quoted\" start"},
      {"`code` first", "`code` first"},
      {"**Bold** first", "**Bold** first"},
  };
  for (const auto& [written, read] : kCases) {
    SCOPED_TRACE(written);
    const SkillReading reading =
        Read(fmt::format("name: pdf\ndescription: {}\nlicense: |\n  a: b: c", written));
    EXPECT_EQ(reading.frontmatter.description(), read);
    EXPECT_EQ(reading.frontmatter.license(), "a: b: c");
    EXPECT_THAT(Faults(reading), ElementsAre("unquoted-value@3"));
  }
}

TEST(FrontmatterTest, ScalarsUnknownKeysAndNestingAreKeptAsWritten) {
  const v1::Frontmatter frontmatter = Read(R"(name: pdf
description: 007
metadata:
  version: 1.10
  empty:
  nullable: null
  deep: {on: [no, 0x1F]}
hint: [a] [b])")
                                          .frontmatter;
  EXPECT_EQ(frontmatter.description(), "007");
  EXPECT_EQ(
      AsJson(frontmatter.metadata()),
      *ParseJson(R"({"version":"1.10","empty":"","nullable":"null","deep":{"on":["no","0x1F"]}})"));
  EXPECT_EQ(AsJson(frontmatter.extra()), *ParseJson(R"({"hint":"[a] [b]"})"));
}

TEST(FrontmatterTest, AllowedToolsReadAlikeInEveryForm) {
  for (const std::string_view form :
       {"Bash(git add:*, -n) Read", "Bash(git add:*, -n),Read", "\"Bash(git add:*, -n), Read\"",
        "[\"Bash(git add:*, -n)\", Read]", "[Bash(git add:*, -n), Read]",
        "\n  - Bash(git add:*, -n)\n  - Read", ">\n  Bash(git add:*, -n)\n  Read"}) {
    SCOPED_TRACE(form);
    EXPECT_THAT(Read(fmt::format("name: pdf\ndescription: D\nallowed-tools: {}", form))
                    .frontmatter.allowed_tools(),
                ElementsAre("Bash(git add:*, -n)", "Read"));
  }
}

TEST(FrontmatterTest, TheBodyFollowsTheFenceThatTheReadingFound) {
  const std::string head = "---\nname: pdf\ndescription: D\n";
  const std::string spaces(200'000, ' ');
  const struct {
    std::string file;
    std::optional<std::string_view> body;  // Absent if the file does not load.
  } cases[] = {
      {head + "---", ""},
      {head + "--- \r\nBody\n---\n", "Body\n---\n"},
      {"---\rname: pdf\rdescription: D\r---\rBody", "Body"},
      {head + "---\rBody\n---\n", "Body\n---\n"},
      {head + "---" + spaces + "\nBody", "Body"},
      {head + "---" + spaces + "x\nBody", std::nullopt},
  };
  for (const auto& [file, body] : cases) {
    SCOPED_TRACE(Quote(file));
    const bool loads = ReadFrontmatter(file, Reading::kLenient, "f", "pdf").ok();
    EXPECT_EQ(loads ? std::optional(BodyOf(file)) : std::nullopt, body);
  }
}

TEST(FrontmatterTest, LimitsHoldJustPastThemAndNotBefore) {
  const auto nested = [](size_t levels) {
    return fmt::format("name: pdf\ndescription: D\nx: {}{}", std::string(levels - 1, '['),
                       std::string(levels - 1, ']'));
  };
  EXPECT_TRUE(Read(nested(32)).ok());
  EXPECT_THAT(Read(nested(33)).diagnostics.back().cause(), HasSubstr("32 levels"));
  EXPECT_THAT(Read(nested(30'000)).diagnostics.back().cause(), HasSubstr("32 levels"));

  const std::string head = "name: pdf\ndescription: D\n#";
  EXPECT_TRUE(Read(head + std::string(65'535 - head.size(), 'x')).ok());
  EXPECT_THAT(Faults(Read(head + std::string(65'536 - head.size(), 'x'))),
              ElementsAre("frontmatter-too-large@1"));

  std::string bomb = "name: pdf\ndescription: D\nk0: &k0 text";
  for (int i = 1; i < 20; ++i)
    bomb += fmt::format("\nk{0}: &k{0} [*k{1}, *k{1}, *k{1}, *k{1}]", i, i - 1);
  EXPECT_FALSE(Read(bomb).ok());

  std::string file = "---\nname: pdf\ndescription: D\n---\n";
  file.resize(size_t{10} << 20U, 'x');
  EXPECT_TRUE(ReadFrontmatter(file, Reading::kStrict, "f", "pdf").ok());
  EXPECT_THAT(Faults(ReadFrontmatter(file + "x", Reading::kLenient, "f", "pdf")),
              ElementsAre("file-too-large@1"));
}

TEST(FrontmatterTest, DamagedFilesEitherLoadSoundlyOrSayWhyNot) {
  const std::string original =
      "---\nname: pdf\ndescription: >\n  账 text\nmetadata:\n  a: &x \"1\\N\"\n  b: [*x, {c: d}]\n"
      "allowed-tools: Bash(a b)\n---\nBody";
  constexpr std::string_view kNoise = "-:[]{},&*!|>'\"#%@\\\t\r\n ?a/\xff";
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  int loaded = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::string text = original;
    for (size_t edits = 1 + random() % 4; edits > 0; --edits) {
      text.replace(random() % text.size(), random() % 3, 1, kNoise[random() % kNoise.size()]);
    }
    const SkillReading reading = ReadFrontmatter(text, Reading::kLenient, "f", "pdf");
    SCOPED_TRACE(text);
    ASSERT_TRUE(v1::Frontmatter().ParseFromString(reading.frontmatter.SerializeAsString()));
    for (const v1::Diagnostic& diagnostic : reading.diagnostics) {
      ASSERT_GT(diagnostic.line(), 0);
      ASSERT_FALSE(FindInvalidUtf8(FormatDiagnostic(diagnostic)));
    }
    if (!reading.ok()) continue;
    ++loaded;
    ASSERT_NE(reading.frontmatter.description(), "");
    ASSERT_THAT(reading.frontmatter.name(), testing::MatchesRegex("[^/]+"));
  }
  EXPECT_GT(loaded, 500);
}

}  // namespace
}  // namespace deft
