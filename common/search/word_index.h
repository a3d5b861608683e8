#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/lru_cache.h"
#include "common/base/status.h"

struct sqlite3;
struct sqlite3_stmt;

namespace deft {

struct SkillText {
  std::string name;
  std::string description;
  std::string body;
};

// BM25 over skills, by SQLite's FTS5, in memory. It keeps no text. Not thread-safe.
class WordIndex {
 public:
  WordIndex();

  // Their rows follow the last, from 0.
  Status Add(const std::vector<SkillText>& skills);

  // By row. A skill that has none of the query's words scores 0.
  StatusOr<std::vector<float>> Score(std::string_view query);

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;
  struct Hit {
    uint32_t row;
    float score;
  };
  using Hits = std::shared_ptr<const std::vector<Hit>>;

  Statement Prepare(const char* sql) const;
  Status Execute(const char* sql) const;
  Status Finish(const Statement& statement, int last_step) const;
  Status Insert(const Statement& statement, size_t row,
                std::initializer_list<std::string_view> columns) const;
  StatusOr<Hits> HitsOf(std::string_view word);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  Statement add_head_;
  Statement add_body_;
  Statement find_;
  size_t rows_ = 0;
  // A query's score is the sum of its words', and scoring a common word is what takes the time.
  std::unique_ptr<LruCache<Hits>> hits_;
};

}  // namespace deft
