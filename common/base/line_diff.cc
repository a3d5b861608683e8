#include "common/base/line_diff.h"

#include <algorithm>
#include <dtl/dtl.hpp>

namespace deft {
namespace {

// A comparison can take time in the square of this.
constexpr size_t kMaxLinesCompared = 4'000;

}  // namespace

LineDiff DiffLines(const Lines& old_lines, const Lines& new_lines) {
  const auto [old_from, new_from] = std::ranges::mismatch(old_lines, new_lines);
  const auto [old_to, new_to] = std::mismatch(old_lines.rbegin(), std::reverse_iterator(old_from),
                                              new_lines.rbegin(), std::reverse_iterator(new_from));
  const Lines before(old_from, old_to.base());
  const Lines after(new_from, new_to.base());
  size_t at = old_from - old_lines.begin();
  if (before.empty() && after.empty()) return {};
  const bool is_plain = before.empty() || after.empty();
  if (is_plain || std::max(before.size(), after.size()) > kMaxLinesCompared)
    return {{{at, at + before.size(), after}}, is_plain};

  dtl::Diff<std::string_view> diff(before, after);
  diff.compose();
  std::vector<Hunk> hunks;
  for (const auto& [line, step] : diff.getSes().getSequence()) {
    if (step.type != dtl::SES_COMMON && (hunks.empty() || hunks.back().end != at))
      hunks.push_back({at, at});
    if (step.type == dtl::SES_ADD) {
      hunks.back().lines.push_back(line);
    } else if (++at; step.type == dtl::SES_DELETE) {
      hunks.back().end = at;
    }
  }
  return {hunks};
}

}  // namespace deft
