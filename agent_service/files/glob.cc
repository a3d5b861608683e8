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

StatusOr<Glob> Glob::Compile(std::string_view pattern, DotNames dot_names) {
  std::vector<std::string> expanded;
  if (pattern.empty() || pattern.size() > kMaxPathBytes ||
      !ExpandBraces(std::string(pattern), expanded)) {
    return InvalidArgument("a glob must have 1 to 1,024 bytes and at most 256 alternatives");
  }
  const Segment globstar{nullptr, dot_names == DotNames::kMatched};
  Glob glob;
  for (const std::string& alternative : expanded) {
    Segments& segments = glob.alternatives_.emplace_back();
    if (alternative.find('/') == kNone) segments.push_back(globstar);
    for (const std::string_view segment : Split(alternative, '/')) {
      if (segment.empty() || segment == ".") continue;
      if (segment == "..") return InvalidArgument("a glob cannot name a parent directory (..)");
      Segment& compiled = segments.emplace_back(globstar);
      if (segment == "**") continue;
      compiled = {std::make_shared<const RE2>(ToRegex(segment), RE2::Quiet),
                  globstar.takes_dot_names || segment.starts_with('.')};
      if (!compiled.name->ok()) {
        return InvalidArgument("the glob {} is malformed: {}", Quote(pattern),
                               compiled.name->error());
      }
    }
  }
  return glob;
}

bool Glob::Matches(std::string_view path) const {
  return std::ranges::any_of(alternatives_, [&](const Segments& segments) -> bool {
    return PlacesAfter(segments, path).back();
  });
}

Glob::Reach Glob::ReachBelow(std::string_view folder) const {
  Reach reach = Reach::kNone;
  for (const Segments& segments : alternatives_) {
    const std::vector<bool> places = PlacesAfter(segments, folder);
    bool only_globstars_follow = true;
    for (size_t n = segments.size(); n-- > 0;) {
      only_globstars_follow = only_globstars_follow && segments[n].name == nullptr;
      if (places[n]) reach = std::max(reach, only_globstars_follow ? Reach::kAll : Reach::kSome);
    }
  }
  return reach;
}

std::vector<bool> Glob::PlacesAfter(const Segments& segments, std::string_view path) {
  const auto pass_globstars = [&](std::vector<bool>& places) {
    for (size_t n = 0; n < segments.size(); ++n) {
      if (places[n] && segments[n].name == nullptr) places[n + 1] = true;
    }
  };
  std::vector<bool> places(segments.size() + 1);
  places[0] = true;
  pass_globstars(places);
  for (const std::string_view name : Split(path, '/')) {
    if (name.empty()) continue;
    std::vector<bool> next(places.size());
    for (size_t n = 0; n < segments.size(); ++n) {
      if (!places[n] || (name.starts_with('.') && !segments[n].takes_dot_names)) continue;
      if (segments[n].name == nullptr) {
        next[n] = true;
      } else if (RE2::FullMatch(name, *segments[n].name)) {
        next[n + 1] = true;
      }
    }
    pass_globstars(next);
    places = std::move(next);
  }
  return places;
}

}  // namespace deft::agent
