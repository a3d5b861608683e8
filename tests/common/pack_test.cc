#include "common/skill/pack.h"

#include <sys/stat.h>

#include "common/base/limits.h"
#include "common/skill/folder.h"
#include "tests/support/testing.h"

namespace deft {
namespace {

using testing::ElementsAre;

TEST(PackTest, BadLinksAreRefusedWithTheReason) {
  constexpr struct {
    std::string_view target;
    std::string_view reason;
  } kCases[] = {
      {"../../canary", "leaves the skill"},
      {"../../skill-twin/file", "leaves the skill"},
      {"../..", "leaves the skill"},
      {"link", "loops"},
      {"..", "loops"},
      {"../.git/config", "left out of skills"},
      {"nothing", "is broken"},
  };
  for (const auto& [target, reason] : kCases) {
    SCOPED_TRACE(target);
    const TemporaryFolder top;
    for (const char* path : {"canary", "skill-twin/file", "skill/.git/config", "skill/sub/file"})
      top.Write(path, "x");
    fs::create_symlink(target, top.path() / "skill/sub/link");
    EXPECT_THAT(PackSkill(top.path() / "skill"), FailsWith(StatusCode::kInvalidArgument, reason));
  }
}

TEST(PackTest, ALinkInsideIsStoredAsWhatItNames) {
  const TemporaryFolder top;
  top.Write("skill/docs/a.md", "A");
  fs::create_symlink("docs", top.path() / "skill/references");
  fs::create_symlink("skill", top.path() / "linked");
  const SkillBundle bundle = PackSkill(top.path() / "linked").value();
  const auto has_path = [](const char* path) {
    return testing::Property(&v1::FileEntry::path, path);
  };
  EXPECT_THAT(bundle.manifest().files(),
              ElementsAre(has_path("docs/a.md"), has_path("references/a.md")));
  EXPECT_THAT(bundle.blobs(), ElementsAre(testing::Pair(Digest::Of("A").text(), "A")));
}

TEST(PackTest, SpecialAndOversizedFilesAreRefusedUnread) {
  const TemporaryFolder top;
  fs::resize_file(top.Write("big/file", ""), kMaxSkillBytes + 1);
  EXPECT_THAT(PackSkill(top.path() / "big"), FailsWith(StatusCode::kResourceExhausted, "64 MiB"));

  top.Write("pdf/SKILL.md", "---\nname: pdf\ndescription: D\n---\n");
  ASSERT_EQ(mkfifo((top.path() / "pdf/pipe").c_str(), 0600), 0);
  EXPECT_THAT(PackSkill(top.path() / "pdf"),
              FailsWith(StatusCode::kInvalidArgument, "special file"));
  EXPECT_FALSE(ReadSkillFolder(top.path() / "pdf", Reading::kLenient).reading.ok());
  const SkillReading strict = ReadSkillFolder(top.path() / "pdf", Reading::kStrict).reading;
  EXPECT_TRUE(strict.ok());
  EXPECT_EQ(strict.diagnostics.at(0).code(), "unpackable");
}

TEST(FindSkillsTest, SearchesCategoriesAndLinksButNotInsideASkill) {
  const TemporaryFolder top;
  for (const char* folder :
       {"in/a", "in/a/examples/inner", "in/docs/b", "in/node_modules/c", "out/d"}) {
    top.Write(fs::path(folder) / "SKILL.md", "");
  }
  const fs::path in = top.path() / "in";
  fs::create_symlink("../out/d", in / "linked");
  fs::create_symlink(".", in / "loop");
  fs::create_symlink("gone", in / "broken");

  const FoundSkills found = FindSkills(in).value();
  EXPECT_THAT(found.folders, ElementsAre(in / "a", in / "docs/b", in / "linked"));
  EXPECT_THAT(found.diagnostics,
              ElementsAre(testing::Property(&v1::Diagnostic::file, (in / "broken").string())));
}

}  // namespace
}  // namespace deft
