#include "agent_service/loop/runner.h"

#include <optional>
#include <utility>

#include "agent_service/loop/requests.h"
#include "common/base/log.h"
#include "common/base/text.h"

namespace deft::agent {
namespace {

Caller CallerOf(const ThreadKey& thread, const RunOrder& order) {
  return {thread.tenant, thread.user, {order.roles().begin(), order.roles().end()}};
}

StatusOr<std::vector<FileWrite>> PlanFiles(const RunServices& services, const ThreadKey& thread,
                                           const Agent& agent, const RunOrder& order) {
  const CallerFiles files(CallerOf(thread, order), thread.id,
                          order.opening(0).run_started().agent(), agent.layout, services.store,
                          services.bulk);
  return Annotate(files.Plan(order.files()), "the request's files");
}

Task<Status> ApplyFiles(const RunServices& services, Run& run, const Agent& agent,
                        const RunOrder& order) {
  Status applied;
  do {
    CO_ASSIGN_OR_RETURN(std::vector<FileWrite> writes, co_await run.bulk().Run([&] {
      return PlanFiles(services, run.thread(), agent, order);
    }));
    std::vector<v1::Event> events(1);
    const std::vector<v1::FileChange> changes = ChangesOf(writes);
    events[0].mutable_files_sent()->mutable_changes()->Add(changes.begin(), changes.end());
    applied = co_await run.Record(std::move(events), std::move(writes));
  } while (absl::IsAborted(applied) && !run.stop().stop_requested());
  co_return applied;
}

Task<Status> Pause(Run& run) {
  v1::Event event;
  event.mutable_run_paused()->mutable_calls()->Add(run.pending_calls().begin(),
                                                   run.pending_calls().end());
  return run.Record(std::move(event));
}

}  // namespace

Task<Status> Runner::Recover() {
  CO_ASSIGN_OR_RETURN(const std::vector<BegunRun> left, co_await services_.disk.Run([this] {
    return services_.store.TakeOverRuns();
  }));
  const Status outcome = Aborted("the agent service stopped during this run");
  for (const BegunRun& found : left) {
    if (found.lease) {
      Run run(services_, {found.thread.tenant, found.thread.user}, found.run_id, *found.lease, {});
      CO_RETURN_IF_ERROR(co_await run.LoadHistory());
      CO_RETURN_IF_ERROR(co_await run.Record(ClosingEvents(run.history(), outcome)));
      Log(LogLevel::kWarning, "{} was cut off by a crash, and is now marked as failed",
          found.run_id);
    }
    CO_RETURN_IF_ERROR(co_await services_.disk.Run([&] { return StartQueued(found.thread); }));
  }
  co_return OkStatus();
}

StatusOr<const Agent*> Runner::Find(const std::string& name) const {
  if (const auto agent = agents_.find(name); agent != agents_.end()) return &agent->second;
  if (agents_.empty())
    return NotFound("there is no agent {}: the configuration has none", Quote(name));
  std::vector<std::string_view> names;
  for (const auto& [known, agent] : agents_) names.push_back(known);
  return NotFound("there is no agent {}; the agents are {}", Quote(name), fmt::join(names, ", "));
}

Task<StatusOr<Watch>> Runner::Start(const Caller& caller, const v1::RunRequest& request) {
  CO_ASSIGN_OR_RETURN(const Agent* agent, Find(AgentNameOf(request.agent())));
  CO_ASSIGN_OR_RETURN(RunOrder order, OrderFor(caller, request));
  CO_ASSIGN_OR_RETURN(
      ThreadKey thread,
      ThreadOf(caller, request.thread_id().empty() ? RandomId("thread-") : request.thread_id()));
  if (!order.files().empty()) {
    CO_RETURN_IF_ERROR(co_await services_.bulk.Run(
        [&] { return PlanFiles(services_, thread, *agent, order).status(); }));
  }
  co_return co_await Submit(std::move(thread), std::move(order), request.if_busy());
}

Task<StatusOr<Watch>> Runner::Submit(ThreadKey thread, RunOrder order, v1::IfBusy if_busy) {
  CO_ASSIGN_OR_RETURN(Entry entry, Enter(order.opening(0).run_id()));
  CO_ASSIGN_OR_RETURN(const BegunRun begun, co_await services_.disk.Run([&] {
    return services_.store.BeginRun(thread, order, if_busy);
  }));
  Watch watch{.thread = begun.thread,
              .subscription = services_.feed.Subscribe(begun.thread),
              .cursor = begun.first_sequence - 1,
              .run_id = begun.run_id,
              .last_sequence = begun.last_sequence,
              .only_this_run = true,
              .is_queued = begun.is_queued};
  if (begun.lease) {
    for (const v1::Event& event : order.opening())
      services_.feed.Publish(thread, std::make_shared<const v1::Event>(event));
    const Caller caller = CallerOf(thread, order);
    Launch(caller, begun.run_id, *begun.lease, std::move(entry), std::move(order));
    co_return watch;
  }
  watch.subscription->Push(FellBehind());
  if (!begun.is_queued) co_return watch;
  CO_RETURN_IF_ERROR(co_await services_.disk.Run([&] {
    return begun.ahead.empty() ? StartQueued(begun.thread)
                               : Cancel(begun.thread, begun.ahead).status();
  }));
  co_return watch;
}

Task<StatusOr<Watch>> Runner::Resume(const Caller& caller, const v1::ResumeRunRequest& request) {
  return services_.disk.Run([this, &caller, &request]() -> StatusOr<Watch> {
    ASSIGN_OR_RETURN(const ThreadKey thread, ThreadOf(caller, request.thread_id()));
    ASSIGN_OR_RETURN(const v1::Thread now, services_.store.GetThread(thread));
    if (now.paused_sequence() == 0)
      return FailedPrecondition("the thread {} is not paused", Quote(thread.id));
    if (request.paused_sequence() != 0 && request.paused_sequence() != now.paused_sequence()) {
      return FailedPrecondition("the thread {} is paused at event {}, not {}", Quote(thread.id),
                                now.paused_sequence(), request.paused_sequence());
    }
    RETURN_IF_ERROR(Find(now.agent()).status());
    ASSIGN_OR_RETURN(const v1::Event paused,
                     services_.store.GetEvent(thread, now.paused_sequence()));
    std::vector<v1::Event> events(1);
    Stamp(events[0], now.active_run_id());
    *events[0].mutable_run_resumed()->mutable_decisions() = request.decisions();
    RETURN_IF_ERROR(CheckDecisions(caller, paused.run_paused(), events[0].run_resumed()));

    ASSIGN_OR_RETURN(Entry entry, Enter(now.active_run_id()));
    Watch watch{thread, services_.feed.Subscribe(thread), now.paused_sequence(),
                now.active_run_id(), now.paused_sequence()};
    ASSIGN_OR_RETURN(const Lease lease,
                     services_.store.ResumeRun(thread, now.paused_sequence(), events));
    services_.feed.Publish(thread, std::make_shared<const v1::Event>(std::move(events[0])));
    Launch(caller, now.active_run_id(), lease, std::move(entry));
    return watch;
  });
}

// Does nothing unless the thread is free. While the service drains, the queue is left to the next.
Status Runner::StartQueued(const ThreadKey& thread) {
  const StatusOr<v1::Thread> now = services_.store.GetThread(thread);
  if (!now.ok()) return absl::IsNotFound(now.status()) ? OkStatus() : now.status();
  if (!now->active_run_id().empty() || now->queued_run_ids().empty()) return OkStatus();
  const std::string& run_id = now->queued_run_ids(0);
  StatusOr<Entry> entry = Enter(run_id);
  if (!entry.ok()) return OkStatus();
  RunOrder order;
  ASSIGN_OR_RETURN(const std::optional<Lease> lease,
                   services_.store.BeginQueuedRun(thread, run_id, order));
  if (!lease) return StartQueued(thread);
  services_.feed.Publish(thread, FellBehind());
  const Caller caller = CallerOf(thread, order);
  Launch(caller, run_id, *lease, *std::move(entry), std::move(order));
  return OkStatus();
}

void Runner::Launch(const Caller& caller, const std::string& run_id, const Lease& lease,
                    Entry entry, RunOrder order) {
  const auto run = std::make_shared<Run>(services_, caller, run_id, lease, *entry);
  tasks_.Spawn([this, run, entry = std::move(entry), order = std::move(order)] {
    return Drive(*run, order);
  });
}

Task<> Runner::Drive(Run& run, const RunOrder& order) {
  Status outcome = co_await Work(run, order);
  const bool pauses = outcome.ok() && run.is_waiting();
  if (pauses) outcome = co_await Pause(run);
  if (!outcome.ok() && run.stop().stop_requested()) {
    outcome = !run.abort_cause().ok() ? run.abort_cause()
              : IsOutOfTime()         ? Unavailable("the agent service shut down during this run")
                                      : Cancelled("the run was cancelled");
  }
  if (!pauses || !outcome.ok()) co_await Finish(run, outcome);
  // The cause may quote a prompt or a file, so it stays in the thread's own log.
  Log(outcome.ok() ? LogLevel::kInfo : LogLevel::kWarning, "{} in {}/{}/{} {} after {}", run.id(),
      run.thread().tenant, run.thread().user, run.thread().id,
      pauses && outcome.ok() ? "paused" : "ended with " + absl::StatusCodeToString(outcome.code()),
      Plural(run.history().spending().steps, "step"));

  const Status next = co_await services_.disk.Run([&] {
    // A cancellation may have come just as the run paused.
    const bool was_cancelled =
        pauses && run.stop().stop_requested() && run.abort_cause().ok() && !IsOutOfTime();
    return was_cancelled ? Cancel(run.thread(), run.id()).status() : StartQueued(run.thread());
  });
  if (!next.ok()) Log(LogLevel::kError, "cannot go on after {}: {}", run.id(), MessageOf(next));
}

Task<Status> Runner::Work(Run& run, const RunOrder& order) {
  CO_RETURN_IF_ERROR(co_await run.LoadHistory());
  if (run.stop().stop_requested()) co_return Cancelled("the run was cancelled");
  CO_ASSIGN_OR_RETURN(const Agent* agent, Find(run.history().started().agent()));
  if (!order.files().empty())
    CO_RETURN_IF_ERROR(co_await ApplyFiles(services_, run, *agent, order));
  co_return co_await RunLoop(*agent, run);
}

// The thread stays busy until its run's end is recorded, so this outlasts a failing disk.
Task<> Runner::Finish(Run& run, const Status& outcome) {
  while (true) {
    // If the history did not load whole, the calls that it shows as unanswered may not be.
    Status recorded = outcome.ok() ? OkStatus() : co_await run.LoadHistory();
    if (recorded.ok()) recorded = co_await run.Record(ClosingEvents(run.history(), outcome));
    if (recorded.ok()) co_return;
    Log(LogLevel::kError, "cannot record the end of {}: {}", run.id(), MessageOf(recorded));
    services_.feed.Publish(run.thread(),
                           NoEnd{run.id(), Annotate(recorded, "the run's end cannot be recorded")});
    if (absl::IsFailedPrecondition(recorded) || IsOutOfTime()) co_return;
    co_await Sleep(absl::Seconds(1), {});
  }
}

StatusOr<bool> Runner::Cancel(const ThreadKey& thread, const std::string& run_id) {
  ASSIGN_OR_RETURN(v1::Thread now, services_.store.GetThread(thread));
  const std::string target = run_id.empty() ? now.active_run_id() : run_id;
  if (std::ranges::count(now.queued_run_ids(), target) > 0) {
    ASSIGN_OR_RETURN(const bool dropped, services_.store.DropQueuedRun(thread, target));
    if (dropped) {
      services_.feed.Publish(thread,
                             NoEnd{target, Cancelled("the run was cancelled while it was queued")});
      return true;
    }
  } else if (target.empty() || target != now.active_run_id()) {
    return false;
  }

  // The run may be pausing or resuming. If it is paused after it has been asked to stop, either
  // this or its own Drive finds it so.
  const bool was_running = RequestStop(target);
  ASSIGN_OR_RETURN(now, services_.store.GetThread(thread));
  if (now.active_run_id() != target) return was_running;
  const Status closed = now.paused_sequence() > 0 ? ClosePaused(thread, now) : OkStatus();
  if (!absl::IsFailedPrecondition(closed)) RETURN_IF_ERROR(closed);
  RequestStop(target);
  return true;
}

Status Runner::ClosePaused(const ThreadKey& thread, const v1::Thread& now) {
  ASSIGN_OR_RETURN(Entry entry, Enter(now.active_run_id()));
  entry->request_stop();
  std::vector<v1::Event> none;
  ASSIGN_OR_RETURN(const Lease lease,
                   services_.store.ResumeRun(thread, now.paused_sequence(), none));
  Launch({thread.tenant, thread.user}, now.active_run_id(), lease, std::move(entry));
  return OkStatus();
}

void Runner::Drain(absl::Time deadline) {
  const MutexLock lock(mutex_);
  draining_ = true;
  const auto is_idle = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return running_.empty(); };
  if (!run_ended_.wait_until(mutex_, absl::ToChronoTime(deadline), is_idle)) {
    out_of_time_ = true;
    for (auto& [id, stop] : running_) stop.request_stop();
    run_ended_.wait(mutex_, is_idle);
  }
  services_.feed.PublishToAll(
      NoEnd{"", Unavailable("the agent service is shutting down; the run stays queued")});
}

StatusOr<Runner::Entry> Runner::Enter(const std::string& run_id) {
  const MutexLock lock(mutex_);
  if (draining_) return Unavailable("the agent service is shutting down");
  const auto place = running_.emplace(run_id, std::stop_source());
  return Entry(&place->second, [this, place](std::stop_source*) {
    const MutexLock leaving(mutex_);
    running_.erase(place);
    run_ended_.notify_all();
  });
}

bool Runner::RequestStop(const std::string& run_id) {
  const MutexLock lock(mutex_);
  const auto [first, end] = running_.equal_range(run_id);
  for (auto run = first; run != end; ++run) run->second.request_stop();
  return first != end;
}

bool Runner::IsOutOfTime() {
  const MutexLock lock(mutex_);
  return out_of_time_;
}

}  // namespace deft::agent
