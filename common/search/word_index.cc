#include "common/search/word_index.h"

#include <sqlite3.h>

#include <set>
#include <utility>

#include "common/base/check.h"
#include "common/search/words.h"

namespace deft {
namespace {

constexpr size_t kHitsKeptPerRow = 400;

// Two tables, since FTS5 divides by a row's whole length, and a long body would drown its
// description. The weights did best on the tuning half of the labelled requests.
constexpr const char* kSchema = R"(
  CREATE VIRTUAL TABLE heads USING fts5(name, description, content='', tokenize=porter);
  CREATE VIRTUAL TABLE bodies USING fts5(body, content='', tokenize=porter);
)";
constexpr const char* kFind = R"(
  SELECT rowid, -bm25(heads, 2, 1) FROM heads(?1)
  UNION ALL SELECT rowid, -2 * bm25(bodies) FROM bodies(?1)
)";

sqlite3* OpenInMemory() {
  sqlite3* database = nullptr;
  CHECK(sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        nullptr) == SQLITE_OK);
  CHECK(sqlite3_exec(database, kSchema, nullptr, nullptr, nullptr) == SQLITE_OK);
  return database;
}

void Bind(sqlite3_stmt* statement, int place, const std::string& text) {
  CHECK(sqlite3_bind_text(statement, place, text.c_str(), -1, SQLITE_TRANSIENT) == SQLITE_OK);
}

}  // namespace

WordIndex::WordIndex()
    : database_(OpenInMemory(), sqlite3_close),
      add_head_(Prepare("INSERT INTO heads(rowid, name, description) VALUES(?, ?, ?)")),
      add_body_(Prepare("INSERT INTO bodies(rowid, body) VALUES(?, ?)")),
      find_(Prepare(kFind)),
      hits_(std::make_unique<LruCache<Hits>>(0)) {}

WordIndex::Statement WordIndex::Prepare(const char* sql) const {
  sqlite3_stmt* statement = nullptr;
  CHECK(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) == SQLITE_OK);
  return {statement, sqlite3_finalize};
}

Status WordIndex::Execute(const char* sql) const {
  const Statement statement = Prepare(sql);
  return Finish(statement, sqlite3_step(statement.get()));
}

Status WordIndex::Finish(const Statement& statement, int last_step) const {
  sqlite3_reset(statement.get());
  return last_step == SQLITE_DONE
             ? OkStatus()
             : Internal("the search index failed: {}", sqlite3_errmsg(database_.get()));
}

Status WordIndex::Insert(const Statement& statement, size_t row,
                         std::initializer_list<std::string_view> columns) const {
  int place = 1;
  sqlite3_bind_int64(statement.get(), place, static_cast<sqlite3_int64>(row));
  for (const std::string_view column : columns) {
    std::string words;
    ForEachWord(column, [&](std::string_view word) { words.append(word) += ' '; });
    Bind(statement.get(), ++place, words);
  }
  return Finish(statement, sqlite3_step(statement.get()));
}

Status WordIndex::Add(const std::vector<SkillText>& skills) {
  RETURN_IF_ERROR(Execute("BEGIN"));
  Status added;
  for (size_t i = 0; i < skills.size() && added.ok(); ++i) {
    added = Insert(add_head_, rows_ + i, {skills[i].name, skills[i].description});
    added.Update(Insert(add_body_, rows_ + i, {skills[i].body}));
  }
  added.Update(Execute(added.ok() ? "COMMIT" : "ROLLBACK"));
  RETURN_IF_ERROR(added);
  rows_ += skills.size();
  hits_ = std::make_unique<LruCache<Hits>>(kHitsKeptPerRow * rows_);
  return OkStatus();
}

StatusOr<WordIndex::Hits> WordIndex::HitsOf(std::string_view word) {
  // In quotes it is no operator, and a word has none of its own.
  const std::string phrase = fmt::format("\"{}\"", word);
  if (auto kept = hits_->Find(phrase)) return *std::move(kept);
  auto hits = std::make_shared<std::vector<Hit>>();
  Bind(find_.get(), 1, phrase);
  int step = 0;
  while ((step = sqlite3_step(find_.get())) == SQLITE_ROW) {
    hits->push_back({static_cast<uint32_t>(sqlite3_column_int(find_.get(), 0)),
                     static_cast<float>(sqlite3_column_double(find_.get(), 1))});
  }
  RETURN_IF_ERROR(Finish(find_, step));
  hits->shrink_to_fit();
  hits_->Put(phrase, hits, hits->size() + (phrase.size() + 200) / sizeof(Hit));
  return hits;
}

StatusOr<std::vector<float>> WordIndex::Score(std::string_view query) {
  std::set<std::string> words;
  ForEachWord(query, [&](std::string_view word) { words.emplace(word); });
  std::vector<float> scores(rows_);
  for (const std::string& word : words) {
    ASSIGN_OR_RETURN(const Hits hits, HitsOf(word));
    for (const Hit& hit : *hits) scores[hit.row] += hit.score;
  }
  return scores;
}

}  // namespace deft
