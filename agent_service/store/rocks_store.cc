#include "agent_service/store/rocks_store.h"

#include <algorithm>
#include <utility>

#include "agent_service/store/rocks_files.h"
#include "agent_service/store/rocks_threads.h"
#include "common/base/limits.h"
#include "common/base/text.h"
#include "common/storage/database.h"

namespace deft::agent {
namespace {

using rocks::LockedThread;
using storage::v1::IndexPositionRecord;
using storage::v1::RequestRecord;
using storage::v1::ThreadRecord;

// Format 1. A transaction locks a request, then a thread, then volumes, then unread ranges. A
// volume is named by a user, a thread or an agent, and a mount; what its scope lacks is empty.
//   tenant, "thread", user, id                     ThreadRecord
//   tenant, "event", user, id, sequence            v1::Event
//   tenant, "run", user, run ID                    RunRecord
//   tenant, "ran", user, id, run ID                nothing: that run is the thread's
//   tenant, "queued", user, id, run ID             RunOrder
//   tenant, "agent", user, id, agent               nothing: that agent has run in the thread
//   tenant, "request", user, request ID            RequestRecord
//   tenant, "volume", volume                       VolumeRecord
//   tenant, "file", volume, folder, name           v1::FileEntry
//   tenant, "version", volume, path, ~version      v1::FileVersion
//   tenant, "blob", digest                         the bytes
//   tenant, "index", namespace                     IndexPositionRecord
//   "", "running", tenant, user, id                nothing: the thread has work, and is not paused
//   "", "unread", agent, tenant, user, id          v1::ThreadRange
constexpr int kFormat = 1;

class RocksStore final : public Store {
 public:
  explicit RocksStore(std::unique_ptr<Database> database) : database_(std::move(database)) {}

  StatusOr<v1::Thread> GetThread(const ThreadKey& key) override {
    ASSIGN_OR_RETURN(const auto record,
                     database_->GetRecord<ThreadRecord>(rocks::ThreadRecordKey(key)));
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
    RETURN_IF_ERROR(database_->Scan(Key({after.tenant, "thread", after.user}),
                                    rocks::ThreadRecordKey(after), collect));
    return threads;
  }

  Status CreateThread(const ThreadKey& key) override {
    if (GetThread(key).ok()) return OkStatus();
    return database_->Commit([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      return thread.Save();
    });
  }

  Status DeleteThread(const ThreadKey& key) override {
    RETURN_IF_ERROR(GetThread(key).status());
    return Change(key, [&](Transaction& transaction, LockedThread& thread) -> Status {
      if (thread.is_running()) {
        return FailedPrecondition("the thread {} has a run in progress: cancel it first",
                                  Quote(key.id));
      }
      RETURN_IF_ERROR(rocks::DeleteVolumesOf(transaction, key));
      return thread.Delete();
    });
  }

  StatusOr<BegunRun> BeginRun(const ThreadKey& key, RunOrder& order, v1::IfBusy if_busy) override {
    CHECK(!order.opening().empty() && order.opening(0).has_run_started());
    BegunRun run{.thread = key, .run_id = order.opening(0).run_id()};
    const std::string request_key = rocks::RequestKey(key, order.request_id());
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      if (!order.request_id().empty()) {
        RETURN_IF_ERROR(transaction.Lock(request_key));
        ASSIGN_OR_RETURN(const auto earlier, transaction.GetRecord<RequestRecord>(request_key));
        if (earlier) return MoveInto(run, EarlierRun(key, *earlier, order));
      }

      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      run.first_sequence = thread.now().last_sequence() + 1;
      run.is_queued =
          !thread.now().active_run_id().empty() || !thread.now().queued_run_ids().empty();
      if (run.is_queued) {
        RETURN_IF_ERROR(thread.Enqueue(order, if_busy));
        if (if_busy == v1::IF_BUSY_INTERRUPT) run.ahead = thread.now().active_run_id();
      } else {
        ASSIGN_OR_RETURN(run.lease, thread.Begin(order));
      }
      run.last_sequence = thread.now().last_sequence();
      if (order.request_id().empty()) return OkStatus();

      RequestRecord begun;
      begun.set_request_digest(order.request_digest());
      begun.set_thread_id(key.id);
      begun.set_run_id(run.run_id);
      begun.set_run_start_sequence(run.first_sequence);
      return transaction.Put(request_key, begun.SerializeAsString());
    }));
    return run;
  }

  StatusOr<std::optional<Lease>> BeginQueuedRun(const ThreadKey& key, const std::string& run_id,
                                                RunOrder& order) override {
    std::optional<Lease> lease;
    RETURN_IF_ERROR(Change(key, [&](Transaction&, LockedThread& thread) -> Status {
      const auto& queue = thread.now().queued_run_ids();
      if (!thread.now().active_run_id().empty() || queue.empty() || queue[0] != run_id)
        return OkStatus();
      ASSIGN_OR_RETURN(order, thread.Dequeue(run_id));
      ASSIGN_OR_RETURN(lease, thread.Begin(order));
      return OkStatus();
    }));
    return lease;
  }

  StatusOr<bool> DropQueuedRun(const ThreadKey& key, const std::string& run_id) override {
    bool dropped = false;
    RETURN_IF_ERROR(Change(key, [&](Transaction& transaction, LockedThread& thread) -> Status {
      dropped = std::ranges::count(thread.now().queued_run_ids(), run_id) > 0;
      if (!dropped) return OkStatus();
      ASSIGN_OR_RETURN(const RunOrder order, thread.Dequeue(run_id));
      if (!order.request_id().empty())
        RETURN_IF_ERROR(transaction.Delete(rocks::RequestKey(key, order.request_id())));
      return thread.Save();
    }));
    return dropped;
  }

  StatusOr<Lease> ResumeRun(const ThreadKey& key, uint64_t paused_sequence,
                            std::vector<v1::Event>& events) override {
    Lease lease;
    RETURN_IF_ERROR(Change(key, [&](Transaction&, LockedThread& thread) -> Status {
      if (paused_sequence == 0 || thread.now().paused_sequence() != paused_sequence) {
        return FailedPrecondition("the thread {} is no longer paused at event {}", Quote(key.id),
                                  paused_sequence);
      }
      lease = thread.Take();
      for (v1::Event& event : events) RETURN_IF_ERROR(thread.Append(event));
      return thread.Save();
    }));
    return lease;
  }

  Status Append(const Lease& lease, std::vector<v1::Event>& events,
                const std::vector<FileWrite>& writes) override {
    return Change(lease.thread, [&](Transaction& transaction, LockedThread& thread) -> Status {
      if (!thread.IsHeldBy(lease)) {
        return FailedPrecondition("this run no longer holds the thread {}", Quote(lease.thread.id));
      }
      const Author author{lease.thread.user, thread.now().active_run_id()};
      RETURN_IF_ERROR(rocks::WriteFiles(transaction, writes, author).status());
      for (v1::Event& event : events) RETURN_IF_ERROR(thread.Append(event));
      return thread.Save();
    });
  }

  StatusOr<RunPlace> FindRun(const ThreadKey& named) override {
    ASSIGN_OR_RETURN(const auto run,
                     database_->GetRecord<storage::v1::RunRecord>(rocks::RunKey(named, named.id)));
    if (run) return RunPlace{{named.tenant, named.user, run->thread_id()}, run->start_sequence()};
    ASSIGN_OR_RETURN(const auto thread,
                     database_->GetRecord<ThreadRecord>(rocks::ThreadRecordKey(named)));
    if (thread && thread->run_start_sequence() > 0)
      return RunPlace{named, thread->run_start_sequence()};
    return NotFound("there is no run {}, and no thread of that ID with a run", Quote(named.id));
  }

  StatusOr<v1::Event> GetEvent(const ThreadKey& key, uint64_t sequence) override {
    ASSIGN_OR_RETURN(auto event, database_->GetRecord<v1::Event>(rocks::EventKey(key, sequence)));
    if (!event) return DataLoss("the thread {} has no event {}", Quote(key.id), sequence);
    return *std::move(event);
  }

  StatusOr<std::vector<v1::Event>> ReadEvents(const ThreadKey& key, uint64_t after) override {
    std::vector<v1::Event> events;
    size_t bytes = 0;
    const auto collect = [&](std::string_view, std::string_view value) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(events.emplace_back(), DecodeRecord<v1::Event>(value));
      bytes += value.size();
      return bytes < kMiB;
    };
    RETURN_IF_ERROR(
        database_->Scan(rocks::EventsPrefix(key), rocks::EventKey(key, after), collect));
    return events;
  }

  StatusOr<std::vector<BegunRun>> TakeOverRuns() override {
    std::vector<BegunRun> runs;
    ASSIGN_OR_RETURN(const std::vector<ThreadKey> keys, rocks::ListRunning(*database_));
    for (const ThreadKey& key : keys) {
      RETURN_IF_ERROR(Change(key, [&](Transaction&, LockedThread& thread) {
        BegunRun& run = runs.emplace_back(BegunRun{key, thread.now().active_run_id()});
        if (thread.is_running()) run.lease = thread.Take();
        return thread.Save();
      }));
    }
    return runs;
  }

  StatusOr<std::vector<UnreadRange>> ListUnread(std::string_view agent, const ThreadKey& after,
                                                size_t limit) override {
    return rocks::ListUnread(*database_, agent, after, limit);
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

  StatusOr<uint64_t> WriteFiles(const std::vector<FileWrite>& writes,
                                const Author& author) override {
    uint64_t version = 0;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) {
      return MoveInto(version, rocks::WriteFiles(transaction, writes, author));
    }));
    return version;
  }

  StatusOr<std::vector<v1::FileVersion>> ListFileVersions(const VolumeKey& volume,
                                                          std::string_view path, uint64_t at_most,
                                                          size_t limit) override {
    return rocks::ListFileVersions(*database_, volume, path, at_most, limit);
  }

  StatusOr<bool> PurgeFileVersions(const VolumeKey& volume, std::string_view path) override {
    bool had_any = false;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) {
      return MoveInto(had_any, rocks::PurgeFileVersions(transaction, volume, path));
    }));
    return had_any;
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
  Status Change(const ThreadKey& key,
                const std::function<Status(Transaction&, LockedThread&)>& change) {
    return database_->Commit([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      return change(transaction, thread);
    });
  }

  StatusOr<BegunRun> EarlierRun(ThreadKey key, const RequestRecord& earlier,
                                const RunOrder& order) {
    if (earlier.request_digest() != order.request_digest()) {
      return InvalidArgument("the request ID {} was used for another request",
                             Quote(order.request_id()));
    }
    key.id = earlier.thread_id();
    ASSIGN_OR_RETURN(const v1::Thread thread, GetThread(key));
    return BegunRun{.thread = std::move(key),
                    .run_id = earlier.run_id(),
                    .first_sequence = earlier.run_start_sequence(),
                    .last_sequence = thread.last_sequence(),
                    .is_queued = std::ranges::count(thread.queued_run_ids(), earlier.run_id()) > 0};
  }

  std::unique_ptr<Database> database_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenRocksStore(const fs::path& folder) {
  ASSIGN_OR_RETURN(auto database, Database::Open(folder, "deft-agent", kFormat));
  return std::make_unique<RocksStore>(std::move(database));
}

}  // namespace deft::agent
