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
// depth. A name that starts with a dot is matched only by a dot in the pattern. Matching takes time
// in proportion to the pattern times the path, whatever they hold.
class Glob {
 public:
  // INVALID_ARGUMENT: the pattern is empty, too long or malformed, or has over 256 alternatives.
  static StatusOr<Glob> Compile(std::string_view pattern);

  // `path` is relative to where the search started.
  bool Matches(std::string_view path) const;

 private:
  struct Segment {
    std::shared_ptr<const re2::RE2> name;  // Null for `**`.
    bool takes_dot_names = false;
  };

  static bool Matches(const std::vector<Segment>& segments,
                      const std::vector<std::string_view>& names);

  std::vector<std::vector<Segment>> alternatives_;
};

}  // namespace deft::agent
