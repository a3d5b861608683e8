#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include <absl/time/time.h>

#include "agent_service/files/caller_files.h"
#include "agent_service/loop/loop.h"
#include "agent_service/loop/watch.h"
#include "common/auth/caller.h"
#include "common/base/mutex.h"

namespace deft::agent {

using Agents = std::map<std::string, Agent>;

// Owns the runs in progress, which outlive the calls that start them. A paused or queued run is
// only in the store. Thread-safe.
class Runner {
 public:
  Runner(const RunServices& services, Workers& tasks, Agents agents)
      : services_(services), tasks_(tasks), agents_(std::move(agents)) {}

  // Ends the runs that the last process left in progress, and starts those that it left queued.
  // Call it before serving.
  Task<Status> Recover();

  // NOT_FOUND: there is no such agent.
  StatusOr<const Agent*> Find(const std::string& name) const;

  // Each returns a watch of its run, and fails as its RPC describes.
  Task<StatusOr<Watch>> Start(const Caller& caller, const v1::RunRequest& request);
  Task<StatusOr<Watch>> Resume(const Caller& caller, const v1::ResumeRunRequest& request);

  // As Start, for an order that Deft itself has made.
  Task<StatusOr<Watch>> Submit(ThreadKey thread, RunOrder order, v1::IfBusy if_busy);

  // Returns whether the thread had such a run. An empty `run_id` stands for the one in progress or
  // paused. May block.
  StatusOr<bool> Cancel(const ThreadKey& thread, const std::string& run_id);

  // Refuses new runs, gives those in progress until `deadline`, and then stops them. Blocks until
  // all have ended or paused.
  void Drain(absl::Time deadline);

 private:
  // Keeps a run among those in progress while it lives. A run is entered before it is stored, so
  // that one which can be seen can be cancelled.
  using Entry = std::shared_ptr<std::stop_source>;

  StatusOr<Entry> Enter(const std::string& run_id);
  bool RequestStop(const std::string& run_id);
  bool IsOutOfTime();

  void Launch(const Caller& caller, const std::string& run_id, const Lease& lease, Entry entry,
              RunOrder order = {});
  Status StartQueued(const ThreadKey& thread);
  Status ClosePaused(const ThreadKey& thread, const v1::Thread& now);

  Task<> Drive(Run& run, const RunOrder& order);
  Task<Status> Work(Run& run, const RunOrder& order);
  Task<> Finish(Run& run, const Status& outcome);

  const RunServices services_;
  Workers& tasks_;
  const Agents agents_;

  Mutex mutex_;
  std::condition_variable_any run_ended_;
  std::multimap<std::string, std::stop_source> running_ ABSL_GUARDED_BY(mutex_);  // By run ID.
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool out_of_time_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace deft::agent
