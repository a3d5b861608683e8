#include "agent_service/files/merge.h"

#include <algorithm>
#include <dtl/dtl.hpp>
#include <tuple>
#include <vector>

#include "common/base/text.h"

namespace deft::agent {
namespace {

// A comparison can take time in the square of this.
constexpr size_t kMaxLinesCompared = 4'000;

using Lines = std::vector<std::string_view>;

// The base's lines from `begin` up to `end` become `lines`.
struct Hunk {
  friend bool operator==(const Hunk&, const Hunk&) = default;

  size_t begin = 0;
  size_t end = 0;
  Lines lines;
};

StatusOr<std::vector<Hunk>> HunksOf(const Lines& base, const Lines& edited) {
  const auto [base_from, edited_from] = std::ranges::mismatch(base, edited);
  const auto [base_to, edited_to] =
      std::mismatch(base.rbegin(), std::reverse_iterator(base_from), edited.rbegin(),
                    std::reverse_iterator(edited_from));
  const Lines before(base_from, base_to.base());
  const Lines after(edited_from, edited_to.base());
  size_t at = base_from - base.begin();
  if (before.empty() && after.empty()) return std::vector<Hunk>();
  if (before.empty() || after.empty()) return std::vector<Hunk>{{at, at + before.size(), after}};
  if (std::max(before.size(), after.size()) > kMaxLinesCompared) {
    return Aborted("the changes span over 4,000 lines, which is too many to merge");
  }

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
  return hunks;
}

// Two insertions at one place. A line that both add is added once.
void Combine(Lines& theirs, const Lines& ours) {
  const auto [their_rest, our_rest] = std::ranges::mismatch(theirs, ours);
  if (std::search(their_rest, theirs.end(), our_rest, ours.end()) != theirs.end()) return;
  const auto within = std::search(our_rest, ours.end(), their_rest, theirs.end());
  if (within != ours.end()) theirs.erase(their_rest, theirs.end());
  theirs.insert(theirs.end(), our_rest, ours.end());
}

}  // namespace

StatusOr<std::string> MergeEdits(std::string_view base, std::string_view theirs,
                                 std::string_view ours) {
  if (theirs == base || theirs == ours) return std::string(ours);
  if (ours == base) return std::string(theirs);
  if (FindNonText(base) || FindNonText(theirs) || FindNonText(ours)) {
    return Aborted("it is not text, so the changes cannot be merged");
  }
  const Lines lines = SplitLines(base);
  ASSIGN_OR_RETURN(std::vector<Hunk> hunks, HunksOf(lines, SplitLines(theirs)));
  ASSIGN_OR_RETURN(const std::vector<Hunk> own, HunksOf(lines, SplitLines(ours)));
  hunks.insert(hunks.end(), own.begin(), own.end());
  std::ranges::stable_sort(hunks, {},
                           [](const Hunk& hunk) { return std::tie(hunk.begin, hunk.end); });

  Lines merged;
  size_t at = 0;
  for (auto hunk = hunks.begin(); hunk != hunks.end(); ++hunk) {
    if (const auto next = hunk + 1; next != hunks.end()) {
      if (*next == *hunk) continue;
      if (next->begin < hunk->end) return Aborted("both changed line {}", next->begin + 1);
      if (next->end == hunk->begin) {
        Combine(hunk->lines, next->lines);
        next->lines = std::move(hunk->lines);
        continue;
      }
    }
    merged.insert(merged.end(), lines.begin() + at, lines.begin() + hunk->begin);
    merged.insert(merged.end(), hunk->lines.begin(), hunk->lines.end());
    at = hunk->end;
  }
  merged.insert(merged.end(), lines.begin() + at, lines.end());

  const std::string_view ending = theirs.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
  const bool is_ended = !merged.empty() && (ours.ends_with('\n') || theirs.ends_with('\n'));
  return Join(merged, ending).append(is_ended ? ending : "");
}

}  // namespace deft::agent
