// How RocksDB holds threads. The contracts are those of Store.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent_service/store/store.h"
#include "common/storage/database.h"

namespace deft::agent::rocks {

std::string ThreadRecordKey(const ThreadKey& key);
std::string EventsPrefix(const ThreadKey& key);
std::string EventKey(const ThreadKey& key, uint64_t sequence);
std::string RunKey(const ThreadKey& key, std::string_view run_id);
std::string RequestKey(const ThreadKey& key, std::string_view request_id);

// The threads that have a run in progress or queued, and are not paused.
StatusOr<std::vector<ThreadKey>> ListRunning(const DatabaseReader& reader);

StatusOr<std::vector<UnreadRange>> ListUnread(const DatabaseReader& reader, std::string_view agent,
                                              const ThreadKey& after, size_t limit);

// One thread, within a transaction that has shut out its other writers.
class LockedThread {
 public:
  // A thread that is not stored is made up, and exists once it is saved.
  static StatusOr<LockedThread> Lock(Transaction& transaction, const ThreadKey& key);

  const v1::Thread& now() const { return record_.thread(); }
  bool is_running() const { return !now().active_run_id().empty() && now().paused_sequence() == 0; }
  bool IsHeldBy(const Lease& lease) const { return is_running() && record_.fence() == lease.fence; }

  // These leave the thread to be saved.
  Lease Take();
  Status Append(v1::Event& event);
  StatusOr<RunOrder> Dequeue(const std::string& run_id);
  Status Save();

  // These do not.
  StatusOr<Lease> Begin(RunOrder& order);
  Status Enqueue(const RunOrder& order, v1::IfBusy if_busy);
  Status Delete();

 private:
  LockedThread(Transaction& transaction, ThreadKey key)
      : transaction_(&transaction), key_(std::move(key)) {}

  bool has_work() const;
  Status MarkUnread();
  Status MarkRead(const v1::Event& read, bool completed);

  Transaction* transaction_;
  ThreadKey key_;
  storage::v1::ThreadRecord record_;
  bool had_work_ = false;
};

}  // namespace deft::agent::rocks
