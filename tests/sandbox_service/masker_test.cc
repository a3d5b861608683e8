#include "sandbox_service/grants/masker.h"

#include <random>

#include <absl/strings/escaping.h>

#include "tests/support/testing.h"

namespace deft::sandbox {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(MaskerTest, KnowsTheUsualEncodings) {
  const std::string secret = "p@ss/word \"0123456789\"";
  Masker masker({{"KEY", secret}});
  EXPECT_EQ(masker.Mask("<" + secret + ">"), "<[secret KEY]>");
  EXPECT_EQ(masker.Mask(R"("p@ss/word \"0123456789\"")"), R"("[secret KEY]")");
  EXPECT_EQ(masker.Mask("?k=p%40ss%2Fword+%220123456789%22&"), "?k=[secret KEY]&");
  for (const std::string before : {"", "a", "ab", "user:"}) {
    const std::string masked = masker.Mask(absl::Base64Escape(before + secret + "\n"));
    EXPECT_THAT(masked, HasSubstr("[secret KEY]"));
    EXPECT_LT(masked.size(), before.size() * 2 + 20);
  }
}

TEST(MaskerTest, FollowsASecretOverLineBreaks) {
  Masker masker({{"KEY", std::string("z(secret)z")}, {"PEM", "first line\n\nsecond"}});
  EXPECT_EQ(masker.Mask("7A2\n87365637265\r\n74297A\n"), "[secret KEY]\n");
  EXPECT_EQ(masker.Mask("first line\n\nsecond\n"), "[secret PEM]\n");
  EXPECT_EQ(masker.Add("z\n\n\n"), "z\n\n\n");
}

TEST(MaskerTest, HoldsBackOnlyWhatMayBeginASecret) {
  Masker masker({{"KEY", std::string("0123456789")}});
  EXPECT_EQ(masker.Add("progress 012"), "progress ");
  EXPECT_EQ(masker.Add("!"), "012!");
  EXPECT_EQ(masker.Mask("0123"), "0123");
  EXPECT_EQ(masker.Mask("012345678"), "[secret KEY]");
}

TEST(MaskerTest, GivesTheSameHoweverTheStreamIsCut) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a test repeats.
  std::mt19937 random(7);
  const auto letters = [&](size_t count) {
    std::string text;
    while (text.size() < count) text += "xy"[random() % 2];
    return text;
  };
  for (int trial = 0; trial < 500; ++trial) {
    const std::string first = letters(8);
    const std::string second = first.substr(random() % 8) + letters(8);
    std::string text = letters(random() % 20);
    for (const std::string& part : {first, letters(random() % 3), second, letters(20)})
      text += part;
    text.insert(random() % text.size(), "\n");
    Masker masker({{"A", first}, {"B", second}});
    const std::string whole = masker.Mask(text);
    EXPECT_THAT(whole, Not(testing::AnyOf(HasSubstr(first), HasSubstr(second))));
    std::string pieced;
    for (size_t at = 0, size = 0; at < text.size(); at += size) {
      size = 1 + random() % 5;
      pieced += masker.Add(text.substr(at, size));
    }
    ASSERT_EQ(pieced + masker.Finish(), whole) << first << " " << second << " " << text;
  }
}

}  // namespace
}  // namespace deft::sandbox
