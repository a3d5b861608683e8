#include "common/base/line_diff.h"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace deft {
namespace {

// Each line is one letter of `alphabet`.
Lines RandomLines(std::string_view alphabet, std::mt19937& random) {
  Lines lines(random() % 12);
  for (std::string_view& line : lines) line = alphabet.substr(random() % alphabet.size(), 1);
  return lines;
}

size_t MostLinesInCommon(const Lines& left, const Lines& right) {
  std::vector<size_t> row(right.size() + 1);
  for (const std::string_view line : left) {
    const std::vector<size_t> above = row;
    for (size_t i = 0; i < right.size(); ++i)
      row[i + 1] = line == right[i] ? above[i] + 1 : std::max(above[i + 1], row[i]);
  }
  return row.back();
}

TEST(LineDiffTest, HunksAreApartAndMakeTheNewLinesWithTheFewestChanges) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat exactly.
  for (int trial = 0; trial < 5'000; ++trial) {
    SCOPED_TRACE(trial);
    const Lines before = RandomLines("abcde", random);
    const Lines after = RandomLines("cdefg", random);
    Lines patched;
    size_t at = 0;
    size_t kept = before.size();
    const std::vector<Hunk> hunks = DiffLines(before, after).hunks;
    for (const Hunk& hunk : hunks) {
      ASSERT_TRUE(&hunk == &hunks.front() || hunk.begin > at);
      patched.insert(patched.end(), before.begin() + at, before.begin() + hunk.begin);
      patched.insert(patched.end(), hunk.lines.begin(), hunk.lines.end());
      kept -= hunk.end - hunk.begin;
      at = hunk.end;
    }
    patched.insert(patched.end(), before.begin() + at, before.end());
    ASSERT_EQ(patched, after);
    ASSERT_EQ(kept, MostLinesInCommon(before, after));
  }
}

}  // namespace
}  // namespace deft
