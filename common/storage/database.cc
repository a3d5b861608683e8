#include "common/storage/database.h"

#include <rocksdb/filter_policy.h>
#include <rocksdb/snapshot.h>
#include <rocksdb/table.h>
#include <rocksdb/utilities/transaction_db.h>

#include "common/base/limits.h"
#include "common/base/text.h"

namespace deft {
namespace {

Status Convert(const rocksdb::Status& status) {
  if (status.ok()) return OkStatus();
  if (status.IsCorruption()) return DataLoss("the store is damaged: {}", status.ToString());
  if (status.IsNoSpace()) return ResourceExhausted("the store's disk is full");
  return Unavailable("the store failed: {}", status.ToString());
}

rocksdb::Options StoreOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.write_buffer_size = 32 * kMiB;
  options.keep_log_file_num = 4;
  options.max_open_files = 512;
  options.compression = rocksdb::kLZ4Compression;
  // File contents go to files of their own, so that compaction does not copy them again and again.
  options.enable_blob_files = true;
  options.min_blob_size = 32 * kKiB;
  options.enable_blob_garbage_collection = true;

  rocksdb::BlockBasedTableOptions table;
  table.filter_policy.reset(rocksdb::NewBloomFilterPolicy(10));
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

}  // namespace

std::string Key(std::initializer_list<std::string_view> parts) {
  std::string key;
  for (const std::string_view part : parts) {
    CHECK(part.find('\0') == std::string_view::npos);
    key.append(part).push_back('\0');
  }
  return key;
}

std::string SortableNumber(uint64_t number) { return fmt::format("{:016x}", number); }

std::vector<std::string> PartsOfKey(std::string_view key) {
  const std::vector<std::string_view> parts = Split(key, '\0');
  return {parts.begin(), parts.end() - 1};
}

StatusOr<std::optional<std::string>> DatabaseReader::Get(const std::string& key) const {
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  std::string value;
  const rocksdb::Status status = transaction_ != nullptr ? transaction_->Get(options, key, &value)
                                                         : db_->Get(options, key, &value);
  if (status.IsNotFound()) return std::optional<std::string>();
  RETURN_IF_ERROR(Convert(status));
  return std::optional(std::move(value));
}

Status DatabaseReader::Scan(const std::string& prefix, const std::string& after,
                            const Visitor& visit) const {
  // No key holds the byte 0xFF, since keys are UTF-8. The bound spares the iterator from stepping
  // over whatever follows the prefix, be it deleted keys or a large value.
  const std::string end = prefix + '\xFF';
  const rocksdb::Slice bound(end);
  rocksdb::ReadOptions options;
  options.snapshot = snapshot_;
  options.iterate_upper_bound = &bound;
  const std::unique_ptr<rocksdb::Iterator> row(
      transaction_ != nullptr ? transaction_->GetIterator(options) : db_->NewIterator(options));

  for (row->Seek(std::max(prefix, after)); row->Valid() && row->key().starts_with(prefix);
       row->Next()) {
    if (row->key() == after) continue;
    ASSIGN_OR_RETURN(const bool more,
                     visit(row->key().ToStringView(), row->value().ToStringView()));
    if (!more) break;
  }
  return Convert(row->status());
}

StatusOr<size_t> Transaction::DeleteAll(const std::string& prefix) {
  std::vector<std::string> keys;
  RETURN_IF_ERROR(Scan(prefix, "", [&](std::string_view key, std::string_view) -> StatusOr<bool> {
    keys.emplace_back(key);
    return true;
  }));
  for (const std::string& key : keys) RETURN_IF_ERROR(Delete(key));
  return keys.size();
}

Status Transaction::Lock(const std::string& key) {
  return Convert(transaction_->GetForUpdate({}, key, static_cast<std::string*>(nullptr)));
}

Status Transaction::Put(const std::string& key, std::string_view value) {
  return Convert(transaction_->Put(key, value));
}

Status Transaction::Delete(const std::string& key) { return Convert(transaction_->Delete(key)); }

Database::Database(rocksdb::TransactionDB* db) : owned_(db) { db_ = db; }

Database::~Database() = default;

StatusOr<std::unique_ptr<Database>> Database::Open(const fs::path& folder, std::string_view kind,
                                                   int version) {
  RETURN_IF_ERROR(MakeHostFolder(folder));
  rocksdb::TransactionDBOptions locking;
  locking.transaction_lock_timeout = 60'000;
  locking.default_lock_timeout = 60'000;
  rocksdb::TransactionDB* db = nullptr;
  const rocksdb::Status opened = rocksdb::TransactionDB::Open(StoreOptions(), locking, folder, &db);
  if (!opened.ok()) {
    return FailedPrecondition("cannot open the store in {}: {}", folder.string(),
                              opened.ToString());
  }
  std::unique_ptr<Database> database(new Database(db));

  const std::string key = Key({"", "format"});
  const std::string format = fmt::format("{} {}", kind, version);
  ASSIGN_OR_RETURN(const std::optional<std::string> stored, database->Get(key));
  if (!stored) {
    RETURN_IF_ERROR(database->Commit([&](Transaction& write) { return write.Put(key, format); }));
  } else if (*stored != format) {
    return FailedPrecondition(
        "the store in {} has the format {}, and this program reads {}. Run the Deft that wrote it, "
        "or a later one",
        folder.string(), Quote(*stored), Quote(format));
  }
  return database;
}

Status Database::Commit(const std::function<Status(Transaction&)>& change) {
  rocksdb::WriteOptions durable;
  durable.sync = true;
  const std::unique_ptr<rocksdb::Transaction> pending(db_->BeginTransaction(durable));
  Transaction transaction;
  transaction.transaction_ = pending.get();
  RETURN_IF_ERROR(change(transaction));
  return Convert(pending->Commit());
}

Status Database::Stage(const std::string& key, std::string_view value) {
  return Convert(db_->Put({}, key, value));
}

Status Database::ReadSnapshot(const std::function<Status(const DatabaseReader&)>& read) const {
  rocksdb::ManagedSnapshot snapshot(db_);
  DatabaseReader reader;
  reader.db_ = db_;
  reader.snapshot_ = snapshot.snapshot();
  return read(reader);
}

}  // namespace deft
