#include "agent_service/store/rocks_store.h"

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "agent_service/store/rocks_files.h"
#include "common/base/limits.h"
#include "common/base/proto.h"
#include "common/base/text.h"
#include "common/storage/database.h"
#include "deft/storage/v1/records.pb.h"

namespace deft::agent {
namespace {

using storage::v1::IndexPositionRecord;
using storage::v1::RequestRecord;
using storage::v1::ThreadRecord;

// Format 1. A transaction locks a request, then a thread, then volumes.
//   tenant, "thread", user, id                             ThreadRecord
//   tenant, "event", user, id, sequence                    v1::Event
//   tenant, "request", user, request ID                    RequestRecord
//   tenant, "volume", user, thread, mount                  VolumeRecord
//   tenant, "file", user, thread, mount, folder, name      v1::FileEntry
//   tenant, "blob", digest                                 the bytes
//   tenant, "index", namespace                             IndexPositionRecord
//   "", "running", tenant, user, id                        nothing: the thread has a run in
//   progress
constexpr int kFormat = 1;

std::string RecordKey(const ThreadKey& key) {
  return Key({key.tenant, "thread", key.user, key.id});
}
std::string EventsPrefix(const ThreadKey& key) {
  return Key({key.tenant, "event", key.user, key.id});
}
std::string EventKey(const ThreadKey& key, uint64_t sequence) {
  return EventsPrefix(key) + Key({SortableNumber(sequence)});
}
std::string RunningPrefix() { return Key({"", "running"}); }
std::string RunningKey(const ThreadKey& key) {
  return RunningPrefix() + Key({key.tenant, key.user, key.id});
}

// Locks a thread and reads its record, or makes up a new one.
StatusOr<ThreadRecord> LockThread(Transaction& transaction, const ThreadKey& key) {
  RETURN_IF_ERROR(transaction.Lock(RecordKey(key)));
  ASSIGN_OR_RETURN(auto stored, transaction.GetRecord<ThreadRecord>(RecordKey(key)));
  if (stored) return *std::move(stored);
  ThreadRecord record;
  v1::Thread& thread = *record.mutable_thread();
  thread.set_id(key.id);
  *thread.mutable_create_time() = *thread.mutable_update_time() = ToProto(absl::Now());
  return record;
}

// Appends to a locked thread, and writes its record.
Status AppendLocked(Transaction& transaction, const ThreadKey& key, ThreadRecord& record,
                    std::vector<v1::Event>& events) {
  v1::Thread& thread = *record.mutable_thread();
  for (v1::Event& event : events) {
    thread.set_last_sequence(thread.last_sequence() + 1);
    *thread.mutable_update_time() = event.time();
    event.set_sequence(thread.last_sequence());
    RETURN_IF_ERROR(transaction.Put(EventKey(key, event.sequence()), event.SerializeAsString()));
    if (event.has_run_started()) {
      thread.set_active_run_id(event.run_id());
      record.set_run_start_sequence(event.sequence());
      RETURN_IF_ERROR(transaction.Put(RunningKey(key), ""));
    } else if (event.has_run_finished()) {
      thread.clear_active_run_id();
      RETURN_IF_ERROR(transaction.Delete(RunningKey(key)));
    }
  }
  return transaction.Put(RecordKey(key), record.SerializeAsString());
}

// Raises the fence of a locked thread, which the caller then writes.
Lease Take(const ThreadKey& key, ThreadRecord& record) {
  record.set_fence(record.fence() + 1);
  return {key, record.fence()};
}

class RocksStore final : public Store {
 public:
  explicit RocksStore(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  StatusOr<v1::Thread> GetThread(const ThreadKey& key) override {
    ASSIGN_OR_RETURN(const auto record, database_->GetRecord<ThreadRecord>(RecordKey(key)));
    if (!record) return NotFound("there is no thread {}", Quote(key.id));
    return record->thread();
  }

  StatusOr<std::vector<v1::Thread>> ListThreads(const ThreadKey& after, size_t limit) override {
    std::vector<v1::Thread> threads;
    const auto collect = [&](std::string_view, std::string_view value) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(const auto record, DecodeRecord<ThreadRecord>(value));
      threads.push_back(record.thread());
      return threads.size() < limit;
    };
    RETURN_IF_ERROR(
        database_->Scan(Key({after.tenant, "thread", after.user}), RecordKey(after), collect));
    return threads;
  }

  Status CreateThread(const ThreadKey& key) override {
    if (GetThread(key).ok()) return OkStatus();
    return database_->Commit([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(const ThreadRecord record, LockThread(transaction, key));
      return transaction.Put(RecordKey(key), record.SerializeAsString());
    });
  }

  StatusOr<BegunRun> BeginRun(const ThreadKey& key, const std::optional<RunRequestId>& request,
                              std::vector<v1::Event>& events) override {
    CHECK(!events.empty() && events.front().has_run_started());
    BegunRun run{.thread = key, .run_id = events.front().run_id()};
    const std::string request_key =
        request ? Key({key.tenant, "request", key.user, request->id}) : "";
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      if (request) {
        RETURN_IF_ERROR(transaction.Lock(request_key));
        ASSIGN_OR_RETURN(const auto earlier, transaction.GetRecord<RequestRecord>(request_key));
        if (earlier && earlier->request_digest() != request->request_digest.text()) {
          return InvalidArgument("the request ID {} was used for another request",
                                 Quote(request->id));
        }
        if (earlier) {
          run = {{key.tenant, key.user, earlier->thread_id()},
                 earlier->run_id(),
                 earlier->run_start_sequence()};
          return OkStatus();
        }
      }

      ASSIGN_OR_RETURN(ThreadRecord record, LockThread(transaction, key));
      if (const std::string& active = record.thread().active_run_id(); !active.empty()) {
        return FailedPrecondition("the thread {} is busy with {}: wait for it, or cancel it",
                                  Quote(key.id), active);
      }
      run.lease = Take(key, record);
      RETURN_IF_ERROR(AppendLocked(transaction, key, record, events));
      run.first_sequence = record.run_start_sequence();
      if (!request) return OkStatus();

      RequestRecord begun;
      begun.set_request_digest(request->request_digest.text());
      begun.set_thread_id(key.id);
      begun.set_run_id(run.run_id);
      begun.set_run_start_sequence(run.first_sequence);
      return transaction.Put(request_key, begun.SerializeAsString());
    }));
    return run;
  }

  Status Append(const Lease& lease, std::vector<v1::Event>& events,
                const std::vector<FileWrite>& writes) override {
    return database_->Commit([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(ThreadRecord record, LockThread(transaction, lease.thread));
      if (record.fence() != lease.fence || record.thread().active_run_id().empty()) {
        return FailedPrecondition("this run no longer holds the thread {}", Quote(lease.thread.id));
      }
      RETURN_IF_ERROR(rocks::WriteFiles(transaction, writes).status());
      return AppendLocked(transaction, lease.thread, record, events);
    });
  }

  StatusOr<std::vector<v1::Event>> ReadEvents(const ThreadKey& key, uint64_t after) override {
    std::vector<v1::Event> events;
    size_t bytes = 0;
    const auto collect = [&](std::string_view, std::string_view value) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(events.emplace_back(), DecodeRecord<v1::Event>(value));
      bytes += value.size();
      return bytes < kMiB;
    };
    RETURN_IF_ERROR(database_->Scan(EventsPrefix(key), EventKey(key, after), collect));
    return events;
  }

  StatusOr<std::vector<BegunRun>> TakeOverRuns() override {
    std::vector<BegunRun> runs;
    const auto take = [&](std::string_view running, std::string_view) -> StatusOr<bool> {
      const auto parts = Split(running.substr(RunningPrefix().size()), '\0');
      const ThreadKey key{std::string(parts.at(0)), std::string(parts.at(1)),
                          std::string(parts.at(2))};
      RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
        ASSIGN_OR_RETURN(ThreadRecord record, LockThread(transaction, key));
        if (record.thread().active_run_id().empty()) return OkStatus();
        runs.push_back(
            {key, record.thread().active_run_id(), record.run_start_sequence(), Take(key, record)});
        return transaction.Put(RecordKey(key), record.SerializeAsString());
      }));
      return true;
    };
    RETURN_IF_ERROR(database_->Scan(RunningPrefix(), "", take));
    return runs;
  }

  Status PutBlob(std::string_view tenant, const Digest& digest, std::string_view content) override {
    const std::string key = Key({tenant, "blob", digest.text()});
    ASSIGN_OR_RETURN(const auto existing, database_->Get(key));
    return existing ? OkStatus() : database_->Stage(key, content);
  }

  StatusOr<std::string> GetBlob(std::string_view tenant, const Digest& digest) override {
    ASSIGN_OR_RETURN(auto content, database_->Get(Key({tenant, "blob", digest.text()})));
    if (!content) return DataLoss("the store has no blob {}", digest.text());
    return *std::move(content);
  }

  StatusOr<std::optional<v1::FileEntry>> StatFile(const VolumeKey& volume,
                                                  std::string_view path) override {
    return rocks::StatFile(*database_, volume, path);
  }

  StatusOr<std::vector<v1::FileEntry>> ListFiles(const VolumeKey& volume, std::string_view folder,
                                                 bool recursive) override {
    std::vector<v1::FileEntry> entries;
    RETURN_IF_ERROR(database_->ReadSnapshot([&](const DatabaseReader& reader) {
      return MoveInto(entries, rocks::ListFiles(reader, volume, folder, recursive));
    }));
    return entries;
  }

  StatusOr<uint64_t> WriteFiles(const std::vector<FileWrite>& writes) override {
    uint64_t version = 0;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) {
      return MoveInto(version, rocks::WriteFiles(transaction, writes));
    }));
    return version;
  }

  StatusOr<IndexPosition> RaiseIndexPosition(std::string_view tenant,
                                             std::string_view namespace_name,
                                             IndexPosition seen) override {
    const std::string key = Key({tenant, "index", namespace_name});
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      RETURN_IF_ERROR(transaction.Lock(key));
      ASSIGN_OR_RETURN(const auto stored, transaction.GetRecord<IndexPositionRecord>(key));
      IndexPositionRecord record = stored.value_or(IndexPositionRecord());
      seen = std::max(seen, IndexPosition{record.epoch(), record.sequence()});
      record.set_epoch(seen.epoch);
      record.set_sequence(seen.sequence);
      return transaction.Put(key, record.SerializeAsString());
    }));
    return seen;
  }

 private:
  std::unique_ptr<Database> database_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenRocksStore(const fs::path& folder) {
  ASSIGN_OR_RETURN(auto database, Database::Open(folder, "deft-agent", kFormat));
  return std::make_unique<RocksStore>(std::move(database));
}

}  // namespace deft::agent
