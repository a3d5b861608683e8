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
  ASSERT_TRUE(index.Add({{"invoices", "", ""}, {"b", "An invoice", ""}, {"c", "Maps", ""}}).ok());
  EXPECT_THAT(index.Score("invoicing").value(), ElementsAre(Gt(0), Gt(0), 0));
  ASSERT_TRUE(index.Add({{"d", "", "Invoiced"}}).ok());
  EXPECT_THAT(index.Score("invoicing").value(), ElementsAre(Gt(0), Gt(0), 0, Gt(0)));
}

}  // namespace
}  // namespace deft
