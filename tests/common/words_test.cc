#include "common/search/words.h"

#include "common/base/text.h"
#include "common/search/word_index.h"
#include "tests/support/testing.h"

namespace deft {
namespace {

using testing::ElementsAre;
using testing::Gt;

TEST(WordsTest, DividesText) {
  constexpr struct {
    std::string_view text;
    std::string_view words;
  } kCases[] = {
      {"", ""},
      {"Can you merge these PDFs?", "merge pdfs"},
      {"sales-summary, run_skill_script", "sales summary run skill script"},
      {"ＰＤＦ Größe", "pdf größe"},
      {"合并表格", "合并 并表 表格"},
      {"把PDF合并。好", "把 pdf 合并 好"},
      {"\"a\" NEAR(x* ^y)", "near x y"},
  };
  for (const auto& [text, expected] : kCases) {
    std::vector<std::string> words;
    ForEachWord(text, [&](std::string_view word) { words.emplace_back(word); });
    EXPECT_EQ(Join(words, " "), expected) << text;
  }
}

TEST(WordIndexTest, ScoresEachFieldByStemAndSeesLaterRows) {
  WordIndex index;
  for (const SkillText& skill : {SkillText{"invoices"}, {"b", "An invoice"}, {"c", "Café maps"}})
    index.Add(skill);
  EXPECT_THAT(index.Score("invoicing"), ElementsAre(Gt(0), Gt(0), 0));
  index.Add({"d", "", "Invoiced"});
  EXPECT_THAT(index.Score("invoicing"), ElementsAre(Gt(0), Gt(0), 0, Gt(0)));
  EXPECT_THAT(index.Score("cafes"), ElementsAre(0, 0, Gt(0), 0));
}

// The expected scores are those of SQLite's FTS5, as -bm25(heads, 2, 1).
TEST(WordIndexTest, AgreesWithAnotherBm25) {
  WordIndex index;
  index.Add({"pdf", "merges pdf files"});
  index.Add({"scan", "reads pdf pages aloud, page by page"});
  for (const char* name : {"maps", "mail", "music"}) index.Add({name, "files"});
  const auto near = [](float score) { return testing::FloatNear(score, 1e-4F); };
  EXPECT_THAT(index.Score("pdf pages"), ElementsAre(near(0.50948F), near(1.64190F), 0, 0, 0));
}

}  // namespace
}  // namespace deft
