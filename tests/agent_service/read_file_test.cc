#include "agent_service/tools/read_file.h"

#include <random>

#include <re2/re2.h>

#include "common/base/text.h"
#include "tests/support/testing.h"

namespace deft::agent {
namespace {

TEST(ShowTextTest, NumbersLinesAndSaysWhereItStands) {
  constexpr struct {
    std::string_view text;
    TextRange range;
    std::string_view shown;
  } kCases[] = {
      {"a\nb\n", {}, "1  a\n2  b"},
      {"\xEF\xBB\xBF"
       "a\r\n\r\nb",
       {},
       "1  a\n2  \n3  b"},
      {"a\nb\nc", {1, 1}, "2  b\n[Lines 2-2 of 3. Continue with offset=2.]"},
      {"1\n2\n3\n4\n5\n6\n7\n8\n9\n10", {8}, " 9  9\n10  10\n[Lines 9-10 of 10.]"},
      {"a", {-3}, "[A negative offset reads from the start.]\n1  a"},
      {"a", {0, 0}, "[No lines were read, because limit is 0. The file has 1 line.]"},
      {"", {5}, "[The file is empty.]"},
      {" \n", {}, "[The file holds only white space.]"},
  };
  for (const auto& [text, range, shown] : kCases) EXPECT_EQ(ShowText(text, range).value(), shown);
  EXPECT_THAT(ShowText("a\nb", {2}), FailsWith(StatusCode::kInvalidArgument, "has 2 lines"));
}

TEST(ShowTextTest, ALongLineContinuesWithoutUsingUpTheLimit) {
  const std::string row(5000, 'x');
  EXPECT_EQ(ShowText(row + "y\nz", {0, 2}).value(), "1  " + row + "\n1.1  y\n2  z");
}

TEST(ShowTextTest, FollowingTheNotesReadsEveryCharacterOnce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  const RE2 note(R"(Continue with offset=(\d+)(?:, column=(\d+))?)");
  for (int trial = 0; trial < 10; ++trial) {
    std::string text;
    for (int line = 0; line < 12; ++line) {
      const size_t length = random() % 4 == 0 ? random() % 200'000 : random() % 20'000;
      for (size_t i = 0; i < length; ++i)
        text += random() % 9 == 0 ? "账" : std::string(1, 'a' + random() % 26);
      text += '\n';
    }

    std::string read;
    for (TextRange range{.limit = 5};;) {
      const std::string page = ShowText(text, range).value();
      ASSERT_LT(CountCharacters(page), 80'100);
      const std::vector<std::string_view> rows = SplitLines(page);
      for (const std::string_view row : rows) {
        if (!row.starts_with('[')) read += row.substr(row.rfind(' ') + 1);
      }
      std::string column;
      if (!RE2::PartialMatch(rows.back(), note, &range.offset, &column)) break;
      range.column = column.empty() ? 0 : std::stoll(column);
    }
    ASSERT_TRUE(read == ReplaceAll(text, "\n", ""));
  }
}

}  // namespace
}  // namespace deft::agent
