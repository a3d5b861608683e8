#include "agent_service/loop/runner.h"

#include <optional>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <re2/re2.h>

#include "common/base/limits.h"
#include "common/base/log.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxMessageBytes = kMiB;

Status CheckId(std::string_view id, std::string_view what) {
  static const RE2 kId("[A-Za-z0-9._-]{1,128}");
  if (RE2::FullMatch(id, kId)) return OkStatus();
  return InvalidArgument("{} is not a {} ID: use 1 to 128 letters, digits, '.', '_' and '-'",
                         Quote(id), what);
}

Status CheckMessage(std::string_view message) {
  if (message.size() > kMaxMessageBytes) {
    return InvalidArgument("the message is over the limit of 1 MiB; send long text as a file");
  }
  return Trim(message).empty() ? InvalidArgument("the message is empty") : OkStatus();
}

StatusOr<std::optional<RunRequestId>> RequestIdOf(const v1::RunRequest& request) {
  if (request.request_id().empty()) return std::optional<RunRequestId>();
  RETURN_IF_ERROR(CheckId(request.request_id(), "request"));
  return std::optional(RunRequestId{request.request_id(), Digest::Of(request.SerializeAsString())});
}

std::vector<v1::Event> OpeningEvents(const std::string& run_id, const std::string& agent,
                                     const std::string& message) {
  std::vector<v1::Event> events(2);
  events[0].mutable_run_started()->set_agent(agent);
  events[1].mutable_user_message()->set_text(message);
  for (v1::Event& event : events) Stamp(event, run_id);
  return events;
}

Status UnknownAgent(std::string_view name, const Agents& agents) {
  if (agents.empty())
    return NotFound("there is no agent {}: the configuration has none", Quote(name));
  std::vector<std::string_view> names;
  for (const auto& [known, agent] : agents) names.push_back(known);
  return NotFound("there is no agent {}; the agents are {}", Quote(name), fmt::join(names, ", "));
}

}  // namespace

StatusOr<ThreadKey> ThreadOf(const Caller& caller, const std::string& thread_id) {
  RETURN_IF_ERROR(CheckId(thread_id, "thread"));
  return ThreadKey{caller.tenant, caller.user, thread_id};
}

Task<Status> Runner::Recover() {
  CO_ASSIGN_OR_RETURN(const std::vector<BegunRun> left, co_await services_.disk.Run([this] {
    return services_.store.TakeOverRuns();
  }));
  const Status outcome = Aborted("the agent service stopped during this run");
  for (const auto& [thread, run_id, first_sequence, lease] : left) {
    Run run(services_, {thread.tenant, thread.user}, run_id, lease.value_or(Lease()), {});
    CO_RETURN_IF_ERROR(co_await run.LoadHistory());
    CO_RETURN_IF_ERROR(co_await run.Record(ClosingEvents(run.conversation(), outcome)));
    Log(LogLevel::kWarning, "{} was cut off by a crash, and is now marked as failed", run_id);
  }
  co_return OkStatus();
}

Task<StatusOr<Watch>> Runner::Start(const Caller& caller, const v1::RunRequest& request) {
  const std::string agent_name = request.agent().empty() ? "default" : request.agent();
  const auto agent = agents_.find(agent_name);
  if (agent == agents_.end()) co_return UnknownAgent(agent_name, agents_);
  CO_RETURN_IF_ERROR(CheckMessage(request.message()));
  CO_ASSIGN_OR_RETURN(const auto request_id, RequestIdOf(request));
  CO_ASSIGN_OR_RETURN(
      const ThreadKey thread,
      ThreadOf(caller, request.thread_id().empty() ? RandomId("thread-") : request.thread_id()));

  // Entered before it is stored, so that a run that can be seen can be cancelled.
  const std::string run_id = RandomId("run-");
  CO_ASSIGN_OR_RETURN(const std::stop_token stop, Enter(run_id));
  absl::Cleanup leave = [&] { Leave(run_id); };
  std::vector<v1::Event> opening = OpeningEvents(run_id, agent_name, request.message());
  CO_ASSIGN_OR_RETURN(const BegunRun begun, co_await services_.disk.Run([&] {
    return services_.store.BeginRun(thread, request_id, opening);
  }));

  Watch watch{begun.thread, services_.feed.Subscribe(begun.thread), begun.first_sequence - 1,
              begun.run_id};
  if (!begun.lease) {
    watch.subscription->Push(FellBehind());
    co_return watch;
  }
  for (v1::Event& event : opening) {
    services_.feed.Publish(thread, std::make_shared<const v1::Event>(std::move(event)));
  }
  std::move(leave).Cancel();
  tasks_.Spawn(
      [this, agent, run = std::make_shared<Run>(services_, caller, run_id, *begun.lease, stop)] {
        return Drive(agent->second, *run);
      });
  co_return watch;
}

Task<> Runner::Drive(const Agent& agent, Run& run) {
  Status outcome = co_await run.LoadHistory();
  if (outcome.ok()) outcome = co_await RunLoop(agent, run);
  if (!outcome.ok() && run.stop().stop_requested()) {
    outcome = IsOutOfTime() ? Unavailable("the agent service shut down during this run")
                            : Cancelled("the run was cancelled");
  }
  co_await Finish(run, outcome);
  // The cause may quote a prompt or a file, so it stays in the thread's own log.
  Log(outcome.ok() ? LogLevel::kInfo : LogLevel::kWarning, "{} in {}/{}/{} ended with {} after {}",
      run.id(), run.thread().tenant, run.thread().user, run.thread().id,
      absl::StatusCodeToString(outcome.code()), Plural(run.conversation().steps(), "step"));
  Leave(run.id());
}

// The thread stays busy until its run's end is recorded, so this outlasts a failing disk.
Task<> Runner::Finish(Run& run, const Status& outcome) {
  while (true) {
    // If the history did not load whole, the calls that it shows as unanswered may not be.
    Status recorded = outcome.ok() ? OkStatus() : co_await run.LoadHistory();
    if (recorded.ok()) recorded = co_await run.Record(ClosingEvents(run.conversation(), outcome));
    if (recorded.ok()) co_return;
    Log(LogLevel::kError, "cannot record the end of {}: {}", run.id(), MessageOf(recorded));
    services_.feed.Publish(run.thread(), Annotate(recorded, "the run's end cannot be recorded"));
    if (absl::IsFailedPrecondition(recorded) || IsOutOfTime()) co_return;
    co_await Sleep(absl::Seconds(1), {});
  }
}

StatusOr<bool> Runner::Cancel(const ThreadKey& thread, const std::string& run_id) {
  ASSIGN_OR_RETURN(const v1::Thread now, services_.store.GetThread(thread));
  if (!run_id.empty() && run_id != now.active_run_id()) return false;
  const MutexLock lock(mutex_);
  const auto run = running_.find(now.active_run_id());
  if (run == running_.end()) return false;
  run->second.request_stop();
  return true;
}

void Runner::Drain(absl::Time deadline) {
  const MutexLock lock(mutex_);
  draining_ = true;
  const auto is_idle = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return running_.empty(); };
  if (run_ended_.wait_until(mutex_, absl::ToChronoTime(deadline), is_idle)) return;
  out_of_time_ = true;
  for (auto& [id, stop] : running_) stop.request_stop();
  run_ended_.wait(mutex_, is_idle);
}

StatusOr<std::stop_token> Runner::Enter(const std::string& run_id) {
  const MutexLock lock(mutex_);
  if (draining_) return Unavailable("the agent service is shutting down");
  return running_[run_id].get_token();
}

void Runner::Leave(const std::string& run_id) {
  const MutexLock lock(mutex_);
  running_.erase(run_id);
  run_ended_.notify_all();
}

bool Runner::IsOutOfTime() {
  const MutexLock lock(mutex_);
  return out_of_time_;
}

}  // namespace deft::agent
