#include "agent_service/files/glob.h"

#include "tests/support/testing.h"

namespace deft::agent {
namespace {

TEST(GlobTest, MatchesAndNearMisses) {
  constexpr struct {
    std::string_view pattern;
    std::string_view match;
    std::string_view miss;
  } kCases[] = {
      {"*.py", "a/b/c.py", "a/b.pyc"},
      {"/*.py", "a.py", "a/b.py"},
      {"./a/*", "a/b", "a/b/c"},
      {"a/**/c", "a/c", "b/a/c"},
      {"a/**", "a/b/c", "ab/c"},
      {"?.md", "账.md", "ab.md"},
      {"[a-c]x", "bx", "-x"},
      {"[!a-c]x", "dx", "ax"},
      {"[]x]", "]", "y"},
      {"*.{py,{c,h}pp}", "a.hpp", "a.c"},
      {"{a,b/c}/d", "b/c/d", "c/d"},
      {"{a}[", "{a}[", "a"},
      {"a\\*", "a*", "ab"},
      {"a.(b)+", "a.(b)+", "axbb"},
      {"*", "env", ".env"},
      {".*", "a/.env", "a/env"},
      {"**/config", "git/config", ".git/config"},
      {".git/*", ".git/config", "git/config"},
  };
  for (const auto& [pattern, match, miss] : kCases) {
    SCOPED_TRACE(pattern);
    const Glob glob = Glob::Compile(pattern).value();
    EXPECT_TRUE(glob.Matches(match));
    EXPECT_FALSE(glob.Matches(miss));
  }
}

TEST(GlobTest, PatternsThatWouldExplodeAreRefusedOrHarmless) {
  std::string braces;
  std::string stars;
  std::string path;
  for (int i = 0; i < 100; ++i) {
    braces += "{a,b}";
    stars += "**/*a*/";
    path += "aaaa/aaaa/";
  }
  EXPECT_THAT(Glob::Compile(braces), FailsWith(StatusCode::kInvalidArgument, "256 alternatives"));
  EXPECT_FALSE(Glob::Compile(stars + "b")->Matches(path + "c"));
}

}  // namespace
}  // namespace deft::agent
