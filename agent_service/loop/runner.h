#pragma once

#include <condition_variable>
#include <map>
#include <stop_token>
#include <string>

#include <absl/time/time.h>

#include "agent_service/loop/loop.h"
#include "agent_service/loop/watch.h"
#include "common/auth/caller.h"
#include "common/base/mutex.h"

namespace deft::agent {

using Agents = std::map<std::string, Agent>;

// The one place where a request's thread ID meets the caller's identity.
//
// INVALID_ARGUMENT: the ID is malformed.
StatusOr<ThreadKey> ThreadOf(const Caller& caller, const std::string& thread_id);

// Owns the runs in progress, which outlive the calls that start them. Thread-safe.
class Runner {
 public:
  Runner(const RunServices& services, Workers& tasks, Agents agents)
      : services_(services), tasks_(tasks), agents_(std::move(agents)) {}

  // Ends the runs that the last process left in progress. Call it before serving.
  Task<Status> Recover();

  // Starts a run, or finds the one that the request's ID started, and returns a watch of it. Fails
  // as AgentService.Run describes.
  Task<StatusOr<Watch>> Start(const Caller& caller, const v1::RunRequest& request);

  // Returns whether the thread had such a run. An empty `run_id` stands for any. May block.
  StatusOr<bool> Cancel(const ThreadKey& thread, const std::string& run_id);

  // Refuses new runs, gives those in progress until `deadline`, and then stops them. Blocks until
  // all have ended.
  void Drain(absl::Time deadline);

 private:
  StatusOr<std::stop_token> Enter(const std::string& run_id);
  void Leave(const std::string& run_id);
  bool IsOutOfTime();

  Task<> Drive(const Agent& agent, Run& run);
  Task<> Finish(Run& run, const Status& outcome);

  const RunServices services_;
  Workers& tasks_;
  const Agents agents_;

  Mutex mutex_;
  std::condition_variable_any run_ended_;
  std::map<std::string, std::stop_source> running_ ABSL_GUARDED_BY(mutex_);  // By run ID.
  bool draining_ ABSL_GUARDED_BY(mutex_) = false;
  bool out_of_time_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace deft::agent
