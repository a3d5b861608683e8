#include "agent_service/store/rocks_threads.h"

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::agent::rocks {
namespace {

using storage::v1::RequestRecord;
using storage::v1::ThreadRecord;

constexpr int kMaxQueuedRuns = 16;
constexpr size_t kTitleCharacters = 80;

std::string PartsOf(const ThreadKey& key) { return Key({key.tenant, key.user, key.id}); }
std::string RunningPrefix() { return Key({"", "running"}); }
std::string UnreadPrefix(std::string_view agent) { return Key({"", "unread", agent}); }
std::string QueuePrefix(const ThreadKey& key) {
  return Key({key.tenant, "queued", key.user, key.id});
}

std::string RunsPrefix(const ThreadKey& key) { return Key({key.tenant, "ran", key.user, key.id}); }

// Lists the agents that a thread may have unread ranges for.
std::string AgentsPrefix(const ThreadKey& key) {
  return Key({key.tenant, "agent", key.user, key.id});
}

ThreadKey ThreadAtEndOf(std::string_view key) {
  const std::vector<std::string> parts = PartsOfKey(key);
  return {parts.end()[-3], parts.end()[-2], parts.end()[-1]};
}

}  // namespace

std::string ThreadRecordKey(const ThreadKey& key) {
  return Key({key.tenant, "thread", key.user, key.id});
}

std::string EventsPrefix(const ThreadKey& key) {
  return Key({key.tenant, "event", key.user, key.id});
}

std::string EventKey(const ThreadKey& key, uint64_t sequence) {
  return EventsPrefix(key) + Key({SortableNumber(sequence)});
}

std::string RunKey(const ThreadKey& key, std::string_view run_id) {
  return Key({key.tenant, "run", key.user, run_id});
}

std::string RequestKey(const ThreadKey& key, std::string_view request_id) {
  return Key({key.tenant, "request", key.user, request_id});
}

StatusOr<std::vector<ThreadKey>> ListRunning(const DatabaseReader& reader) {
  std::vector<ThreadKey> threads;
  RETURN_IF_ERROR(reader.Scan(RunningPrefix(), "",
                              [&](std::string_view key, std::string_view) -> StatusOr<bool> {
                                threads.push_back(ThreadAtEndOf(key));
                                return true;
                              }));
  return threads;
}

StatusOr<std::vector<UnreadRange>> ListUnread(const DatabaseReader& reader, std::string_view agent,
                                              const ThreadKey& after, size_t limit) {
  std::vector<UnreadRange> unread;
  const auto collect = [&](std::string_view key, std::string_view value) -> StatusOr<bool> {
    ASSIGN_OR_RETURN(auto range, DecodeRecord<v1::ThreadRange>(value));
    unread.push_back({ThreadAtEndOf(key), std::move(range)});
    return unread.size() < limit;
  };
  RETURN_IF_ERROR(reader.Scan(UnreadPrefix(agent), UnreadPrefix(agent) + PartsOf(after), collect));
  return unread;
}

StatusOr<LockedThread> LockedThread::Lock(Transaction& transaction, const ThreadKey& key) {
  RETURN_IF_ERROR(transaction.Lock(ThreadRecordKey(key)));
  ASSIGN_OR_RETURN(auto stored, transaction.GetRecord<ThreadRecord>(ThreadRecordKey(key)));
  LockedThread locked(transaction, key);
  if (stored) {
    locked.record_ = *std::move(stored);
    locked.had_work_ = locked.has_work();
    return locked;
  }
  v1::Thread& thread = *locked.record_.mutable_thread();
  thread.set_id(key.id);
  *thread.mutable_create_time() = *thread.mutable_update_time() = ToProto(absl::Now());
  return locked;
}

bool LockedThread::has_work() const {
  return is_running() || (now().active_run_id().empty() && !now().queued_run_ids().empty());
}

Lease LockedThread::Take() {
  record_.set_fence(record_.fence() + 1);
  record_.mutable_thread()->clear_paused_sequence();
  return {key_, record_.fence()};
}

Status LockedThread::Append(v1::Event& event) {
  v1::Thread& thread = *record_.mutable_thread();
  thread.set_last_sequence(thread.last_sequence() + 1);
  *thread.mutable_update_time() = event.time();
  event.set_sequence(thread.last_sequence());
  RETURN_IF_ERROR(transaction_->Put(EventKey(key_, event.sequence()), event.SerializeAsString()));
  if (!event.parent_call_id().empty()) return OkStatus();

  if (event.has_run_started()) {
    thread.set_active_run_id(event.run_id());
    thread.set_agent(event.run_started().agent());
    record_.set_run_start_sequence(event.sequence());
    record_.set_is_consolidation(!event.run_started().consolidates().empty());
    record_.clear_consolidating();
    storage::v1::RunRecord run;
    run.set_thread_id(key_.id);
    run.set_start_sequence(event.sequence());
    RETURN_IF_ERROR(transaction_->Put(RunKey(key_, event.run_id()), run.SerializeAsString()));
    RETURN_IF_ERROR(transaction_->Put(RunsPrefix(key_) + Key({event.run_id()}), ""));
  } else if (event.has_user_message() && thread.title().empty()) {
    const std::string_view text = Trim(event.user_message().text());
    thread.set_title(Abbreviate(text.substr(0, text.find_first_of("\r\n")), kTitleCharacters));
  } else if (event.has_skills_loaded()) {
    thread.set_skills_sequence(event.sequence());
  } else if (event.has_conversations_read()) {
    *record_.mutable_consolidating() = event;
  } else if (event.has_run_paused()) {
    thread.set_paused_sequence(event.sequence());
  } else if (event.has_run_finished()) {
    thread.clear_active_run_id();
    if (!record_.is_consolidation()) return MarkUnread();
    const bool completed = event.run_finished().state() == v1::RUN_STATE_COMPLETED;
    if (completed || IsRefusal(event.run_finished()))
      return MarkRead(record_.consolidating(), completed);
  }
  return OkStatus();
}

// The range's start is the watermark. A thread with no range has been read to its end.
Status LockedThread::MarkUnread() {
  const std::string key = UnreadPrefix(now().agent()) + PartsOf(key_);
  RETURN_IF_ERROR(transaction_->Lock(key));
  ASSIGN_OR_RETURN(auto range, transaction_->GetRecord<v1::ThreadRange>(key));
  if (!range) {
    range.emplace().set_thread_id(key_.id);
    range->set_after_sequence(record_.run_start_sequence() - 1);
    RETURN_IF_ERROR(transaction_->Put(AgentsPrefix(key_) + Key({now().agent()}), ""));
  }
  range->set_through_sequence(now().last_sequence());
  return transaction_->Put(key, range->SerializeAsString());
}

Status LockedThread::MarkRead(const v1::Event& read, bool completed) {
  for (const v1::ThreadRange& done : read.conversations_read().ranges()) {
    const ThreadKey thread{key_.tenant, key_.user, done.thread_id()};
    const std::string key = UnreadPrefix(read.conversations_read().agent()) + PartsOf(thread);
    RETURN_IF_ERROR(transaction_->Lock(key));
    ASSIGN_OR_RETURN(auto range, transaction_->GetRecord<v1::ThreadRange>(key));
    ASSIGN_OR_RETURN(const auto record,
                     transaction_->GetRecord<ThreadRecord>(ThreadRecordKey(thread)));
    // The thread may have been deleted, and even begun again, since it was read.
    if (!range || !record || FromProto(record->thread().create_time()) > FromProto(read.time()))
      continue;
    if (completed) range->set_after_sequence(done.through_sequence());
    range->set_refusals(completed ? 0 : range->refusals() + 1);
    RETURN_IF_ERROR(range->after_sequence() >= range->through_sequence()
                        ? transaction_->Delete(key)
                        : transaction_->Put(key, range->SerializeAsString()));
  }
  return OkStatus();
}

StatusOr<Lease> LockedThread::Begin(RunOrder& order) {
  Lease lease = Take();
  const auto time = ToProto(absl::Now());
  for (v1::Event& event : *order.mutable_opening()) {
    *event.mutable_time() = time;
    RETURN_IF_ERROR(Append(event));
  }
  RETURN_IF_ERROR(Save());
  return lease;
}

Status LockedThread::Enqueue(const RunOrder& order, v1::IfBusy if_busy) {
  auto& queue = *record_.mutable_thread()->mutable_queued_run_ids();
  if (if_busy != v1::IF_BUSY_QUEUE && if_busy != v1::IF_BUSY_INTERRUPT) {
    const std::string& other = now().active_run_id().empty() ? queue[0] : now().active_run_id();
    return FailedPrecondition(
        "the thread {} is busy with {}{}, or cancel it", Quote(key_.id), other,
        now().paused_sequence() > 0 ? ", which is paused: resume it" : ": wait for it");
  }
  if (queue.size() == kMaxQueuedRuns) {
    return ResourceExhausted("the thread {} already has 16 runs queued", Quote(key_.id));
  }
  const std::string& run_id = order.opening(0).run_id();
  *queue.Add() = run_id;
  if (if_busy == v1::IF_BUSY_INTERRUPT) std::rotate(queue.begin(), queue.end() - 1, queue.end());
  RETURN_IF_ERROR(transaction_->Put(QueuePrefix(key_) + Key({run_id}), order.SerializeAsString()));
  return Save();
}

StatusOr<RunOrder> LockedThread::Dequeue(const std::string& run_id) {
  const std::string key = QueuePrefix(key_) + Key({run_id});
  ASSIGN_OR_RETURN(auto order, transaction_->GetRecord<RunOrder>(key));
  if (!order) return DataLoss("the queued run {} is not in the store", run_id);
  auto& queue = *record_.mutable_thread()->mutable_queued_run_ids();
  queue.erase(std::ranges::find(queue, run_id));
  RETURN_IF_ERROR(transaction_->Delete(key));
  return *std::move(order);
}

Status LockedThread::Save() {
  if (has_work() != had_work_) {
    const std::string key = RunningPrefix() + PartsOf(key_);
    RETURN_IF_ERROR(has_work() ? transaction_->Put(key, "") : transaction_->Delete(key));
    had_work_ = has_work();
  }
  return transaction_->Put(ThreadRecordKey(key_), record_.SerializeAsString());
}

Status LockedThread::Delete() {
  std::vector<std::string> doomed = {ThreadRecordKey(key_), RunningPrefix() + PartsOf(key_)};
  RETURN_IF_ERROR(transaction_->Scan(
      AgentsPrefix(key_), "", [&](std::string_view key, std::string_view) -> StatusOr<bool> {
        doomed.push_back(UnreadPrefix(PartsOfKey(key).back()) + PartsOf(key_));
        return true;
      }));
  RETURN_IF_ERROR(transaction_->Scan(RunsPrefix(key_), "",
                                     [&](std::string_view key, std::string_view) -> StatusOr<bool> {
                                       doomed.push_back(RunKey(key_, PartsOfKey(key).back()));
                                       return true;
                                     }));
  RETURN_IF_ERROR(
      transaction_->Scan(Key({key_.tenant, "request", key_.user}), "",
                         [&](std::string_view key, std::string_view value) -> StatusOr<bool> {
                           ASSIGN_OR_RETURN(const auto request, DecodeRecord<RequestRecord>(value));
                           if (request.thread_id() == key_.id) doomed.emplace_back(key);
                           return true;
                         }));
  for (const std::string& key : doomed) RETURN_IF_ERROR(transaction_->Delete(key));
  for (const std::string& prefix :
       {EventsPrefix(key_), QueuePrefix(key_), AgentsPrefix(key_), RunsPrefix(key_)}) {
    RETURN_IF_ERROR(transaction_->DeleteAll(prefix).status());
  }
  return OkStatus();
}

}  // namespace deft::agent::rocks
