// An ordered key-value store on RocksDB. Nothing else in Deft knows RocksDB.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/host_file.h"
#include "common/base/status.h"

namespace rocksdb {
class Snapshot;
class Transaction;
class TransactionDB;
}  // namespace rocksdb

namespace deft {

// Ends each part with a NUL, which no part may hold. So a key's leading parts are a prefix of it
// and of no key that differs in them. The first part is the tenant, or "" for the store's own keys.
std::string Key(std::initializer_list<std::string_view> parts);

// A number as a key part that sorts in numeric order.
std::string SortableNumber(uint64_t number);

// The parts of a key, or of the end of one.
std::vector<std::string> PartsOfKey(std::string_view key);

template <typename Message>
StatusOr<Message> DecodeRecord(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return DataLoss("a stored {} is damaged", message.GetTypeName());
  }
  return message;
}

// Reads the database: as it is, as a snapshot has it, or as a transaction has changed it.
class DatabaseReader {
 public:
  // Returns whether to go on.
  using Visitor = std::function<StatusOr<bool>(std::string_view key, std::string_view value)>;

  StatusOr<std::optional<std::string>> Get(const std::string& key) const;

  template <typename Message>
  StatusOr<std::optional<Message>> GetRecord(const std::string& key) const {
    ASSIGN_OR_RETURN(const std::optional<std::string> bytes, Get(key));
    if (!bytes) return std::optional<Message>();
    ASSIGN_OR_RETURN(Message message, DecodeRecord<Message>(*bytes));
    return std::optional<Message>(std::move(message));
  }

  // Visits, in order, the keys that start with `prefix` and sort after `after`.
  Status Scan(const std::string& prefix, const std::string& after, const Visitor& visit) const;

 protected:
  friend class Database;

  rocksdb::TransactionDB* db_ = nullptr;
  rocksdb::Transaction* transaction_ = nullptr;
  const rocksdb::Snapshot* snapshot_ = nullptr;
};

class Transaction : public DatabaseReader {
 public:
  // Waits for, then shuts out, every other transaction that locks `key`. Only these locks order
  // transactions, so lock a key that stands for what you will read and write, and take several
  // locks in one fixed order.
  Status Lock(const std::string& key);

  Status Put(const std::string& key, std::string_view value);
  Status Delete(const std::string& key);

  // Deletes the keys that start with `prefix`, and returns how many there were.
  StatusOr<size_t> DeleteAll(const std::string& prefix);
};

// Thread-safe. Every call may block on the disk.
class Database : public DatabaseReader {
 public:
  // Opens the store in `folder`, or creates it, and marks it as `kind` at format `version`.
  //
  // FAILED_PRECONDITION: it is another kind or format of store, or another process has it open.
  static StatusOr<std::unique_ptr<Database>> Open(const fs::path& folder, std::string_view kind,
                                                  int version);
  ~Database();

  // Applies all that `change` writes, or nothing if it fails. Durable once OK is returned.
  // Concurrent commits share one disk sync.
  Status Commit(const std::function<Status(Transaction&)>& change);

  // Writes without waiting for the disk. The value is durable once any later Commit is.
  Status Stage(const std::string& key, std::string_view value);

  // Calls `read` with a view that no commit changes.
  Status ReadSnapshot(const std::function<Status(const DatabaseReader&)>& read) const;

 private:
  explicit Database(rocksdb::TransactionDB* db);

  std::unique_ptr<rocksdb::TransactionDB> owned_;
};

}  // namespace deft
