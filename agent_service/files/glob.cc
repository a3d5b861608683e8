#include "agent_service/files/glob.h"

#include <algorithm>
#include <string>
#include <utility>

#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxAlternatives = 256;
constexpr size_t kNone = std::string_view::npos;

// Appends the patterns that the braces in `pattern` stand for. Returns false past the limit.
bool ExpandBraces(const std::string& pattern, std::vector<std::string>& expanded) {
  // The first group with a comma to close. An outer group's commas wait for a later round.
  std::vector<std::vector<size_t>> open;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '\\') {
      ++at;
    } else if (pattern[at] == '{') {
      open.push_back({at});
    } else if (pattern[at] == ',' && !open.empty()) {
      open.back().push_back(at);
    } else if (pattern[at] == '}' && !open.empty()) {
      std::vector<size_t> marks = std::move(open.back());
      open.pop_back();
      if (marks.size() == 1) continue;
      marks.push_back(at);
      for (size_t i = 0; i + 1 < marks.size(); ++i) {
        const std::string choice = pattern.substr(marks[i] + 1, marks[i + 1] - marks[i] - 1);
        if (!ExpandBraces(pattern.substr(0, marks[0]) + choice + pattern.substr(at + 1),
                          expanded)) {
          return false;
        }
      }
      return true;
    }
  }
  expanded.push_back(pattern);
  return expanded.size() <= kMaxAlternatives;
}

std::string ToRegex(std::string_view segment) {
  std::string regex;
  for (size_t at = 0; at < segment.size(); ++at) {
    const bool negated =
        segment.substr(at).starts_with("[!") || segment.substr(at).starts_with("[^");
    const size_t members = at + (negated ? 2 : 1);
    const size_t set_end = segment[at] == '[' ? segment.find(']', members + 1) : kNone;
    if (set_end != kNone) {
      const std::string quoted = RE2::QuoteMeta(segment.substr(members, set_end - members));
      regex += fmt::format("[{}{}]", negated ? "^" : "", ReplaceAll(quoted, "\\-", "-"));
      at = set_end;
    } else if (segment[at] == '*') {
      regex += ".*";
    } else if (segment[at] == '?') {
      regex += '.';
    } else {
      if (segment[at] == '\\' && at + 1 < segment.size()) ++at;
      regex += RE2::QuoteMeta(segment.substr(at, 1));
    }
  }
  return regex;
}

}  // namespace

StatusOr<Glob> Glob::Compile(std::string_view pattern) {
  std::vector<std::string> expanded;
  if (pattern.empty() || pattern.size() > kMaxPathBytes ||
      !ExpandBraces(std::string(pattern), expanded)) {
    return InvalidArgument("a glob must have 1 to 1,024 bytes and at most 256 alternatives");
  }
  Glob glob;
  for (const std::string& alternative : expanded) {
    std::vector<Segment>& segments = glob.alternatives_.emplace_back();
    if (alternative.find('/') == kNone) segments.emplace_back();
    for (const std::string_view segment : Split(alternative, '/')) {
      if (segment.empty() || segment == ".") continue;
      if (segment == "..") return InvalidArgument("a glob cannot name a parent directory (..)");
      Segment& compiled = segments.emplace_back();
      if (segment == "**") continue;
      compiled = {std::make_shared<const RE2>(ToRegex(segment), RE2::Quiet),
                  segment.starts_with('.')};
      if (!compiled.name->ok()) {
        return InvalidArgument("the glob {} is malformed: {}", Quote(pattern),
                               compiled.name->error());
      }
    }
  }
  return glob;
}

bool Glob::Matches(std::string_view path) const {
  const std::vector<std::string_view> names = Split(path, '/');
  return std::ranges::any_of(alternatives_,
                             [&](const auto& segments) { return Matches(segments, names); });
}

bool Glob::Matches(const std::vector<Segment>& segments,
                   const std::vector<std::string_view>& names) {
  // matched[n]: the segments so far can match exactly the first n names.
  std::vector<bool> matched(names.size() + 1);
  matched[0] = true;
  for (const Segment& segment : segments) {
    const bool is_globstar = segment.name == nullptr;
    std::vector<bool> next = is_globstar ? matched : std::vector<bool>(matched.size());
    for (size_t n = 0; n < names.size(); ++n) {
      if (names[n].starts_with('.') && !segment.takes_dot_names) continue;
      if (is_globstar ? next[n] : matched[n] && RE2::FullMatch(names[n], *segment.name)) {
        next[n + 1] = true;
      }
    }
    matched = std::move(next);
  }
  return matched.back();
}

}  // namespace deft::agent
