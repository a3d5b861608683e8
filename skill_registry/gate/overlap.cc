#include "skill_registry/gate/overlap.h"

#include <algorithm>
#include <functional>
#include <iterator>

#include "common/base/text.h"
#include "common/search/words.h"

namespace deft::registry {
namespace {

constexpr double kLeastShare = 0.6;

// Sorted hashes.
std::vector<uint32_t> WordsOf(std::string_view description) {
  std::vector<uint32_t> words;
  ForEachWord(description, [&](std::string_view word) {
    if (word != "skill" && word != "user") words.push_back(std::hash<std::string_view>()(word));
  });
  std::ranges::sort(words);
  words.erase(std::ranges::unique(words).begin(), words.end());
  return words;
}

double ShareInCommon(const std::vector<uint32_t>& a, const std::vector<uint32_t>& b,
                     std::vector<uint32_t>& scratch) {
  scratch.clear();
  std::ranges::set_intersection(a, b, std::back_inserter(scratch));
  return scratch.empty() ? 0
                         : static_cast<double>(scratch.size()) /
                               static_cast<double>(a.size() + b.size() - scratch.size());
}

std::string KeyOf(const NamespaceReader& space) {
  return Key({space.id().tenant, space.id().name});
}

}  // namespace

Status Overlaps::Check(const NamespaceReader& space, const v1::Frontmatter& frontmatter,
                       Diagnostics& advice) {
  ASSIGN_OR_RETURN(const uint64_t epoch, space.Epoch());
  const IndexPosition position{epoch, space.record().sequence()};
  const auto known = namespaces_.Find(KeyOf(space)).value_or(std::make_shared<Descriptions>());
  namespaces_.Put(KeyOf(space), known);
  const MutexLock lock(known->mutex);
  if (known->position < position) {
    std::map<std::string, std::vector<uint32_t>> words;
    RETURN_IF_ERROR(space.ForEachSkill("", [&](const v1::Skill& skill) {
      if (!std::ranges::all_of(skill.versions(), &v1::IndexedVersion::revoked))
        words[skill.name()] = WordsOf(skill.description());
      return true;
    }));
    known->words = std::move(words);
    known->position = position;
  }

  const std::vector<uint32_t> own = WordsOf(frontmatter.description());
  std::vector<uint32_t> scratch;
  std::pair<double, std::string_view> closest;
  for (const auto& [name, words] : known->words) {
    if (name != frontmatter.name())
      closest = std::max(closest, {ShareInCommon(own, words, scratch), name});
  }
  if (closest.first < kLeastShare) return OkStatus();
  advice.push_back(Warning(
      "SKILL.md", {"overlapping-description", 0,
                   fmt::format("its description shares {:.0f}% of its words with that of {}",
                               closest.first * 100, Quote(closest.second)),
                   "Say what sets each apart"}));
  return OkStatus();
}

void Overlaps::Note(const NamespaceWriter& space, const v1::Skill& skill) {
  const auto known = namespaces_.Find(KeyOf(space)).value_or(nullptr);
  if (known == nullptr || !space.has_changed_index()) return;
  const MutexLock lock(known->mutex);
  if (known->position.sequence + 1 != space.record().sequence()) return;
  known->words[skill.name()] = WordsOf(skill.description());
  ++known->position.sequence;
}

}  // namespace deft::registry
