#include "agent_service/store/database_store.h"

#include <algorithm>
#include <set>
#include <utility>

#include <absl/time/clock.h>

#include "agent_service/store/blobs.h"
#include "agent_service/store/keys.h"
#include "agent_service/store/locked_thread.h"
#include "agent_service/store/migrations.h"
#include "agent_service/store/replicas.h"
#include "agent_service/store/volumes.h"
#include "common/auth/token.h"
#include "common/base/limits.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

using storage::v1::IndexPositionRecord;
using storage::v1::RequestRecord;
using storage::v1::ThreadRecord;
using stored::LockedThread;

Status NoThread(const ThreadKey& key) { return NotFound("there is no thread {}", Quote(key.id)); }

// What was stored for a thread after its deletion would never be found again.
Status LockThreadOf(Transaction& transaction, const VolumeKey& volume) {
  if (volume.is_lasting()) return OkStatus();
  const ThreadKey key{volume.tenant, volume.user, volume.thread};
  ASSIGN_OR_RETURN(const LockedThread thread, LockedThread::Lock(transaction, key));
  return thread.exists() ? OkStatus() : NoThread(key);
}

class DatabaseStore final : public Store {
 public:
  DatabaseStore(std::unique_ptr<Database> database, std::string replica, Tenants tenants)
      : database_(std::move(database)),
        replica_(std::move(replica)),
        tenants_(std::move(tenants)) {}

  StatusOr<v1::Thread> GetThread(const ThreadKey& key) override {
    ASSIGN_OR_RETURN(const auto record,
                     database_->GetRecord<ThreadRecord>(keys::In("thread", key)));
    if (!record) return NoThread(key);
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
                                    keys::In("thread", after), collect));
    return threads;
  }

  Status TouchThread(const ThreadKey& key) override {
    return database_->Stage([&](Transaction& transaction) -> Status {
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      *thread.record().mutable_thread()->mutable_update_time() = ToProto(absl::Now());
      return thread.Save();
    });
  }

  Status DeleteThread(const ThreadKey& key) override {
    return Change(key, [&](Transaction&, LockedThread& thread) -> Status {
      if (!thread.exists()) return NoThread(key);
      if (!thread.is_running()) return thread.Delete();
      return FailedPrecondition("the thread {} has a run in progress: cancel it first",
                                Quote(key.id));
    });
  }

  StatusOr<uint64_t> DeleteExpiredThreads(const std::stop_token& stop) override {
    uint64_t deleted = 0;
    ASSIGN_OR_RETURN(const auto listed, database_->Keys(keys::Tenants()));
    for (const std::string& row : listed) {
      const std::string tenant = PartsOfKey(row).back();
      const absl::Duration retention = FromProto(tenants_.Of(tenant).thread_retention());
      if (retention == absl::ZeroDuration()) continue;
      const auto is_old = [&](const v1::Thread& thread) {
        return FromProto(thread.update_time()) + retention < absl::Now();
      };
      const auto expire = [&](Transaction&, LockedThread& thread) {
        if (thread.work() || !is_old(thread.now())) return OkStatus();
        ++deleted;
        return thread.Delete();
      };
      const auto visit = [&](std::string_view key, std::string_view value) -> StatusOr<bool> {
        ASSIGN_OR_RETURN(const auto record, DecodeRecord<ThreadRecord>(value));
        if (is_old(record.thread()))
          RETURN_IF_ERROR(Change({tenant, PartsOfKey(key)[2], record.thread().id()}, expire));
        return !stop.stop_requested();
      };
      RETURN_IF_ERROR(database_->Scan(Key({tenant, "thread"}), "", visit));
    }
    return deleted;
  }

  StatusOr<BegunRun> BeginRun(const ThreadKey& key, RunOrder& order, v1::IfBusy if_busy) override {
    CHECK(!order.opening().empty() && order.opening(0).has_run_started());
    BegunRun run{.thread = key, .run_id = order.opening(0).run_id()};
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      if (!order.request_id().empty()) {
        const std::string request_key = keys::Request(key, order.request_id());
        RETURN_IF_ERROR(transaction.Lock(request_key));
        ASSIGN_OR_RETURN(const auto earlier, transaction.GetRecord<RequestRecord>(request_key));
        if (earlier) return MoveInto(run, EarlierRun(key, *earlier, order));
      }
      RETURN_IF_ERROR(stored::CheckUsage(transaction, key.tenant, order.ByteSizeLong(),
                                         tenants_.Of(key.tenant).max_storage_bytes()));
      const Status room = CheckRoomForRun(transaction, key.tenant);

      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      run.first_sequence = thread.now().last_sequence() + 1;
      run.is_queued =
          !thread.now().active_run_id().empty() || !thread.now().queued_run_ids().empty();
      if (run.is_queued) {
        RETURN_IF_ERROR(thread.Enqueue(order, if_busy));
        if (if_busy == v1::IF_BUSY_INTERRUPT) {
          run.interrupted = thread.now().active_run_id();
          RETURN_IF_ERROR(thread.Cancel(run.interrupted).status());
        }
      } else {
        RETURN_IF_ERROR(room);
        ASSIGN_OR_RETURN(run.lease, thread.Begin(order, replica_));
      }
      run.last_sequence = thread.now().last_sequence();
      if (!order.request_id().empty())
        RETURN_IF_ERROR(thread.RecordRequest(order, run.first_sequence));
      return thread.Save();
    }));
    return run;
  }

  StatusOr<Lease> ResumeRun(const ThreadKey& key, uint64_t paused_sequence, const RunOrder& order,
                            v1::Event& event) override {
    Lease lease;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      RETURN_IF_ERROR(stored::CheckUsage(transaction, key.tenant, event.ByteSizeLong(),
                                         tenants_.Of(key.tenant).max_storage_bytes()));
      RETURN_IF_ERROR(CheckRoomForRun(transaction, key.tenant));
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, key));
      if (paused_sequence == 0 || thread.now().paused_sequence() != paused_sequence) {
        return FailedPrecondition("the thread {} is no longer paused at event {}", Quote(key.id),
                                  paused_sequence);
      }
      lease = thread.Resume(order, replica_);
      RETURN_IF_ERROR(thread.Append(event));
      return thread.Save();
    }));
    return lease;
  }

  StatusOr<std::string> CancelRun(const ThreadKey& key, const std::string& run_id) override {
    std::string cancelled;
    RETURN_IF_ERROR(Change(key, [&](Transaction&, LockedThread& thread) -> Status {
      if (!thread.exists()) return NoThread(key);
      const std::string target = run_id.empty() ? thread.now().active_run_id() : run_id;
      ASSIGN_OR_RETURN(const bool had_it, thread.Cancel(target));
      if (!had_it) return OkStatus();
      cancelled = target;
      return thread.Save();
    }));
    return cancelled;
  }

  Status Append(const Lease& lease, std::vector<v1::Event>& events,
                const std::vector<FileWrite>& writes) override {
    return Change(lease.thread, [&](Transaction& transaction, LockedThread& thread) -> Status {
      if (!thread.IsHeldBy(lease)) {
        return FailedPrecondition("this run no longer holds the thread {}", Quote(lease.thread.id));
      }
      RETURN_IF_ERROR(
          stored::WriteFiles(transaction, writes, {lease.thread.user, lease.run_id}).status());
      for (v1::Event& event : events) RETURN_IF_ERROR(thread.Append(event));
      return thread.Save();
    });
  }

  StatusOr<RunPlace> FindRun(const ThreadKey& named) override {
    ASSIGN_OR_RETURN(const auto run,
                     database_->GetRecord<storage::v1::RunRecord>(keys::Run(named, named.id)));
    if (run) return RunPlace{{named.tenant, named.user, run->thread_id()}, run->start_sequence()};
    ASSIGN_OR_RETURN(const auto thread,
                     database_->GetRecord<ThreadRecord>(keys::In("thread", named)));
    if (thread && thread->run_start_sequence() > 0)
      return RunPlace{named, thread->run_start_sequence()};
    return NotFound("there is no run {}, and no thread of that ID with a run", Quote(named.id));
  }

  StatusOr<v1::Event> GetEvent(const ThreadKey& key, uint64_t sequence) override {
    ASSIGN_OR_RETURN(auto event, database_->GetRecord<v1::Event>(keys::Event(key, sequence)));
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
    RETURN_IF_ERROR(database_->Scan(keys::In("event", key), keys::Event(key, after), collect));
    return events;
  }

  StatusOr<std::vector<UnreadRange>> ListUnread(std::string_view agent, const ThreadKey& after,
                                                size_t limit) override {
    std::vector<UnreadRange> unread;
    const auto collect = [&](std::string_view key, std::string_view value) -> StatusOr<bool> {
      ASSIGN_OR_RETURN(auto range, DecodeRecord<v1::ThreadRange>(value));
      unread.push_back({keys::ThreadAtEndOf(key), std::move(range)});
      return unread.size() < limit;
    };
    RETURN_IF_ERROR(
        database_->Scan(keys::Unread(agent), keys::Unread(agent) + keys::Ending(after), collect));
    return unread;
  }

  bool is_shared() const override { return database_->is_shared(); }
  Status CheckReachable() override { return database_->Now().status(); }

  StatusOr<bool> RenewLease(absl::Duration timeout) override {
    return stored::RenewLease(*database_, replica_, timeout);
  }

  Status EndLease() override { return stored::EndLease(*database_, replica_); }

  StatusOr<std::optional<Work>> GetWork(const ThreadKey& key) override {
    ASSIGN_OR_RETURN(const auto record,
                     database_->GetRecord<WorkRecord>(keys::Running() + keys::Ending(key)));
    return record ? std::optional(Work{key, *record}) : std::nullopt;
  }

  StatusOr<std::vector<Work>> ListWork() override {
    // In this order, since a replica has a lease before it has any work.
    ASSIGN_OR_RETURN(std::vector<Work> work, stored::ListWork(*database_, keys::Running()));
    ASSIGN_OR_RETURN(std::set<std::string> others, stored::FindLiveReplicas(*database_, replica_));
    std::erase_if(work, [&](const Work& each) { return others.contains(each.record.replica()); });
    return work;
  }

  StatusOr<std::vector<Work>> ListCancelled() override {
    return stored::ListWork(*database_, keys::Cancelled());
  }

  StatusOr<std::optional<TakenRun>> TakeWork(const Work& work) override {
    std::optional<TakenRun> taken;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      if (work.record.replica().empty() && !work.record.is_cancelled()) {
        const Status room = CheckRoomForRun(transaction, work.thread.tenant);
        if (!room.ok()) return IsStoreOutage(room) ? room : OkStatus();
      }
      ASSIGN_OR_RETURN(LockedThread thread, LockedThread::Lock(transaction, work.thread));
      const std::optional<WorkRecord> now = thread.work();
      if (!now || now->run_id() != work.record.run_id() || now->replica() != work.record.replica())
        return OkStatus();
      ASSIGN_OR_RETURN(taken, thread.TakeWork(replica_));
      return thread.Save();
    }));
    return taken;
  }

  Status PutBlob(const Holder& holder, const Digest& digest, std::string_view content) override {
    const stored::Holding holding{holder, digest.text(), content.size()};
    ASSIGN_OR_RETURN(const bool is_held, stored::IsHeld(*database_, holding));
    if (is_held) return OkStatus();
    const VolumeKey& owner = holder.volume;
    const bool is_tenants = owner.user.empty() && owner.mount.empty();
    const uint64_t max_bytes = is_tenants ? 0 : tenants_.Of(owner.tenant).max_storage_bytes();
    return database_->Stage([&](Transaction& transaction) -> Status {
      RETURN_IF_ERROR(LockThreadOf(transaction, owner));
      return stored::PutBlob(transaction, holding, content, max_bytes);
    });
  }

  StatusOr<std::string> GetBlob(std::string_view tenant, const Digest& digest) override {
    ASSIGN_OR_RETURN(auto content, database_->Get(keys::Blob(tenant, digest.text())));
    if (!content) return DataLoss("the store has no blob {}", digest.text());
    return *std::move(content);
  }

  StatusOr<std::optional<v1::FileEntry>> StatFile(const VolumeKey& volume,
                                                  std::string_view path) override {
    return stored::StatFile(*database_, volume, path);
  }

  StatusOr<std::vector<v1::FileEntry>> ListFiles(const VolumeKey& volume, std::string_view folder,
                                                 bool recursive) override {
    std::vector<v1::FileEntry> entries;
    RETURN_IF_ERROR(database_->ReadSnapshot([&](const DatabaseReader& reader) {
      return MoveInto(entries, stored::ListFiles(reader, volume, folder, recursive));
    }));
    return entries;
  }

  StatusOr<uint64_t> WriteFiles(const std::vector<FileWrite>& writes,
                                const Author& author) override {
    uint64_t version = 0;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) -> Status {
      const auto is_a_threads = [](const FileWrite& write) { return !write.volume.is_lasting(); };
      if (const auto write = std::ranges::find_if(writes, is_a_threads); write != writes.end())
        RETURN_IF_ERROR(LockThreadOf(transaction, write->volume));
      return MoveInto(version, stored::WriteFiles(transaction, writes, author));
    }));
    return version;
  }

  StatusOr<std::vector<v1::FileVersion>> ListFileVersions(const VolumeKey& volume,
                                                          std::string_view path, uint64_t at_most,
                                                          size_t limit) override {
    return stored::ListFileVersions(*database_, volume, path, at_most, limit);
  }

  StatusOr<bool> PurgeFileVersions(const VolumeKey& volume, std::string_view path) override {
    bool had_any = false;
    RETURN_IF_ERROR(database_->Commit([&](Transaction& transaction) {
      return MoveInto(had_any, stored::PurgeFileVersions(transaction, volume, path));
    }));
    return had_any;
  }

  Status DeleteUserFiles(const std::string& tenant, const std::string& user) override {
    return database_->Commit([&](Transaction& transaction) {
      return stored::DeleteVolumes(transaction, {tenant, user});
    });
  }

  Status Scrub() override {
    ASSIGN_OR_RETURN(const auto deletions, database_->Keys(keys::Scrubs()));
    if (deletions.empty()) return OkStatus();
    RETURN_IF_ERROR(database_->Scrub());
    return database_->Commit([&](Transaction& transaction) -> Status {
      for (const std::string& key : deletions) RETURN_IF_ERROR(transaction.Delete(key));
      return OkStatus();
    });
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

  Status CheckRoomForRun(Transaction& transaction, const std::string& tenant) const {
    const size_t max_runs = tenants_.Of(tenant).max_runs();
    if (max_runs == 0) return OkStatus();
    const std::string its_work = keys::Running() + Key({tenant});
    RETURN_IF_ERROR(transaction.Lock(its_work));
    ASSIGN_OR_RETURN(const std::vector<Work> work, stored::ListWork(transaction, its_work));
    const auto has_begun = [](const Work& each) { return !each.record.replica().empty(); };
    if (std::cmp_less(std::ranges::count_if(work, has_begun), max_runs)) return OkStatus();
    return ResourceExhausted("the tenant {} is at its limit of {} at once (max_runs); try again",
                             tenant, Plural(max_runs, "run"));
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

  const std::unique_ptr<Database> database_;
  const std::string replica_;
  const Tenants tenants_;
};

}  // namespace

StatusOr<std::unique_ptr<Store>> OpenStore(std::unique_ptr<Database> database, std::string replica,
                                           Tenants tenants) {
  RETURN_IF_ERROR(UpgradeFormat(*database, kAgentName, stored::Migrations()));
  return std::make_unique<DatabaseStore>(std::move(database), std::move(replica),
                                         std::move(tenants));
}

}  // namespace deft::agent
