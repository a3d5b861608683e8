#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace re2 {
class RE2;
}

namespace deft::agent {

// A pattern of `*`, `**`, `?`, `[sets]` and `{braces}`. One without a slash matches a name at any
// depth. By default, a name that starts with a dot is matched only by a dot in the pattern.
// Matching takes time in proportion to the pattern times the path, whatever they hold.
class Glob {
 public:
  enum class DotNames { kHidden, kMatched };

  // INVALID_ARGUMENT: the pattern is empty, too long or malformed, or has over 256 alternatives.
  static StatusOr<Glob> Compile(std::string_view pattern, DotNames dot_names = DotNames::kHidden);

  // `path` is relative to where the search started.
  bool Matches(std::string_view path) const;

  // Of all the paths that there could be below `folder`, how many it matches. For kMatched.
  enum class Reach { kNone, kSome, kAll };
  Reach ReachBelow(std::string_view folder) const;

 private:
  struct Segment {
    std::shared_ptr<const re2::RE2> name;  // Null for `**`.
    bool takes_dot_names = false;
  };
  using Segments = std::vector<Segment>;

  // Element n is set if the rest of a path could be matched by the segments from n on.
  static std::vector<bool> PlacesAfter(const Segments& segments, std::string_view path);

  std::vector<Segments> alternatives_;
};

}  // namespace deft::agent
