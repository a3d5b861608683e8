#include "common/search/word_index.h"

#include <libstemmer.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/base/bytes.h"
#include "common/base/status.h"
#include "common/search/words.h"

namespace deft {
namespace {

// These did best on the tuning half of the labelled requests.
constexpr uint32_t kNameWeight = 2;
constexpr float kBodyWeight = 2;

// BM25's k1 and b.
constexpr float kSaturation = 1.2F;
constexpr float kLengthShare = 0.75F;

// A word that most skills have still tells them from the rest.
constexpr float kLeastRarity = 1e-6F;

}  // namespace

void WordIndex::Field::Add(const Counts& counts, size_t length) {
  const auto row = static_cast<uint32_t>(lengths_.size());
  CHECK(row < 1U << 24U);
  for (const auto& [stem, count] : counts) postings_[stem].push_back({row, std::min(count, 255U)});
  total_length_ += lengths_.emplace_back(length);
}

void WordIndex::Field::AddScores(const std::string& stem, float weight,
                                 std::vector<float>& scores) const {
  const auto found = postings_.find(stem);
  if (found == postings_.end()) return;
  const auto rows = static_cast<float>(lengths_.size());
  const auto hits = static_cast<float>(found->second.size());
  const float rarity = std::max(std::log((rows - hits + 0.5F) / (hits + 0.5F)), kLeastRarity);
  const float per_word = kLengthShare * rows / static_cast<float>(total_length_);
  for (const Posting posting : found->second) {
    const auto count = static_cast<float>(posting.count);
    const float damping = kSaturation * (1 - kLengthShare + per_word * lengths_[posting.row]);
    scores[posting.row] += weight * rarity * (kSaturation + 1) * count / (count + damping);
  }
}

WordIndex::WordIndex() : stemmer_(sb_stemmer_new("porter", "UTF_8"), sb_stemmer_delete) {
  CHECK(stemmer_ != nullptr);
}

std::string WordIndex::StemOf(std::string_view word) {
  const std::string plain = WithoutAccents(word);
  const sb_symbol* stem =
      sb_stemmer_stem(stemmer_.get(), Bytes(plain), static_cast<int>(plain.size()));
  CHECK(stem != nullptr);
  // The stemmer would take "js" for the plural of "j".
  return plain.size() < 3 ? plain : std::string(stem, stem + sb_stemmer_length(stemmer_.get()));
}

size_t WordIndex::Count(std::string_view text, uint32_t weight, Counts& counts) {
  size_t length = 0;
  ForEachWord(text, [&](std::string_view word) {
    counts[StemOf(word)] += weight;
    ++length;
  });
  return length;
}

void WordIndex::Add(const SkillText& skill) {
  Counts head;
  Counts body;
  heads_.Add(head, Count(skill.name, kNameWeight, head) + Count(skill.description, 1, head));
  bodies_.Add(body, Count(skill.body, 1, body));
  ++rows_;
}

std::vector<float> WordIndex::Score(std::string_view query) {
  std::set<std::string> words;
  ForEachWord(query, [&](std::string_view word) { words.emplace(word); });
  std::vector<float> scores(rows_);
  for (const std::string& word : words) {
    const std::string stem = StemOf(word);
    heads_.AddScores(stem, 1, scores);
    bodies_.AddScores(stem, kBodyWeight, scores);
  }
  return scores;
}

}  // namespace deft
