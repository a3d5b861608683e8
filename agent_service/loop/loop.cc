#include "agent_service/loop/loop.h"

#include <algorithm>
#include <utility>

#include <absl/random/random.h>

#include "common/base/json.h"
#include "common/base/text.h"
#include "common/files/path.h"

namespace deft::agent {
namespace {

constexpr size_t kMaxCallsInReply = 64;
constexpr int kMaxConflictRetries = 32;

v1::Event ResultEvent(const v1::ToolCall& call, v1::ToolResult result) {
  result.set_call_id(call.id());
  result.set_tool(call.name());
  v1::Event event;
  *event.mutable_tool_result() = std::move(result);
  return event;
}

v1::Event ErrorEvent(const v1::ToolCall& call, std::string_view cause) {
  v1::ToolResult result;
  result.set_is_error(true);
  result.set_content(ToValidUtf8(fmt::format("Error: {}", cause)));
  return ResultEvent(call, std::move(result));
}

std::vector<v1::Event> EventsOf(const v1::ToolCall& call, const ToolOutput& output) {
  std::vector<v1::Event> events = {ResultEvent(call, output.result)};
  for (const FileWrite& write : output.writes) {
    v1::FileChange& change = *events.front().mutable_tool_result()->add_changes();
    change = write.change;
    change.mutable_entry()->set_path(JoinPath(write.volume.mount, write.change.entry().path()));
  }
  events.insert(events.end(), output.events.begin(), output.events.end());
  return events;
}

// A reply's events. Told only that its JSON is bad, a model would make the same long call again.
std::vector<v1::Event> WithCutOffCallAnswered(v1::Event reply) {
  std::vector<v1::Event> events;
  const v1::AssistantMessage& message = events.emplace_back(std::move(reply)).assistant_message();
  if (message.stop_reason() != v1::STOP_REASON_LENGTH || message.tool_calls().empty())
    return events;
  if (const v1::ToolCall& last = *message.tool_calls().rbegin();
      !ParseJson(last.arguments()).ok()) {
    events.push_back(
        ErrorEvent(last, "this call was cut off by your output limit; do it in smaller steps"));
  }
  return events;
}

// Spreads out writers that keep meeting at one file.
absl::Duration ConflictPause(int attempt) {
  thread_local absl::InsecureBitGen random;
  return absl::Milliseconds(absl::Uniform(random, 0.0, 1 << std::min(attempt, 10)));
}

class Loop {
 public:
  Loop(const Agent& agent, Run& run) : agent_(agent), run_(run) {}

  Task<Status> Drive() {
    Status outcome;
    for (const MiddlewareFactory& make : agent_.middleware) {
      std::unique_ptr<Middleware> middleware = make();
      outcome = co_await middleware->BeforeRun(run_);
      if (!outcome.ok()) break;
      chain_.push_back(std::move(middleware));
    }
    if (outcome.ok()) outcome = co_await TakeSteps();
    for (size_t i = chain_.size(); i-- > 0;) co_await chain_[i]->AfterRun(run_, outcome);
    co_return outcome;
  }

 private:
  Task<Status> TakeSteps() {
    while (!run_.stop().stop_requested()) {
      if (run_.conversation().steps() >= agent_.max_steps) {
        co_return ResourceExhausted("the run reached its limit of {} (max_steps)",
                                    Plural(agent_.max_steps, "model step"));
      }
      ModelRequest request{agent_.instructions, agent_.tools, run_.conversation().messages()};
      v1::Event reply;
      CO_ASSIGN_OR_RETURN(*reply.mutable_assistant_message(), co_await CallModel(0, request));
      const bool has_calls = !reply.assistant_message().tool_calls().empty();
      CO_RETURN_IF_ERROR(co_await run_.Record(WithCutOffCallAnswered(std::move(reply))));
      if (!has_calls) co_return OkStatus();

      const std::vector<v1::ToolCall> calls = run_.conversation().UnansweredCalls();
      CO_RETURN_IF_ERROR(co_await AnswerAll(calls, request));
    }
    co_return Cancelled("the run was cancelled");
  }

  // Passes `request` through the middleware from `layer` inwards, and then to the model.
  Task<StatusOr<v1::AssistantMessage>> CallModel(size_t layer, ModelRequest& request) {
    if (layer < chain_.size()) {
      const Middleware::NextModelCall next = [&] { return CallModel(layer + 1, request); };
      co_return co_await chain_[layer]->AroundModelCall(run_, request, next);
    }
    CO_RETURN_IF_ERROR(co_await RecordPromptIfChanged(request));
    const ModelObserver observer{
        .on_text = [this](std::string_view text) { run_.StreamText(text); },
        .on_retry =
            [this](v1::ModelRetried retried) {
              v1::Event event;
              *event.mutable_model_retried() = std::move(retried);
              return run_.Record(std::move(event));
            }};
    co_return co_await agent_.model->Complete(request, observer, run_.stop());
  }

  Task<Status> RecordPromptIfChanged(const ModelRequest& request) {
    const Digest digest = Digest::Of(request.system_prompt);
    v1::Event event;
    v1::PromptChanged& prompt = *event.mutable_prompt_changed();
    prompt.set_system_prompt_digest(digest.text());
    for (const auto& tool : request.tools) prompt.add_tools(tool->spec().name);
    if (prompt.SerializeAsString() == run_.conversation().last_prompt().SerializeAsString()) {
      co_return OkStatus();
    }
    CO_RETURN_IF_ERROR(co_await run_.disk().Run(
        [&] { return run_.store().PutBlob(run_.caller().tenant, digest, request.system_prompt); }));
    co_return co_await run_.Record(std::move(event));
  }

  Task<Status> AnswerAll(const std::vector<v1::ToolCall>& calls, const ModelRequest& request) {
    Status recorded;
    const auto answer = [&](size_t i) -> Task<> {
      if (i < kMaxCallsInReply) {
        recorded.Update(co_await Answer(calls[i], request));
      } else {
        recorded.Update(
            co_await run_.Record(ErrorEvent(calls[i], "a reply may make at most 64 calls")));
      }
    };
    std::vector<Task<>> tasks;
    tasks.reserve(calls.size());
    for (size_t i = 0; i < calls.size(); ++i) tasks.push_back(answer(i));
    co_await WhenAll(std::move(tasks));
    co_return recorded;
  }

  // Records exactly one result for `call`, with its file changes. Fails only if it can record none.
  Task<Status> Answer(const v1::ToolCall& call, const ModelRequest& request) {
    for (int attempt = 0;; ++attempt) {
      const StatusOr<ToolOutput> output = co_await CallTool(0, call, request);
      if (!output.ok()) {
        // ClosingEvents answers a call that was stopped.
        if (run_.stop().stop_requested()) co_return OkStatus();
        co_return co_await run_.Record(ErrorEvent(call, MessageOf(output.status())));
      }
      const Status committed = co_await run_.Record(EventsOf(call, *output), output->writes);
      if (committed.ok() || output->writes.empty()) co_return committed;
      if (absl::IsAborted(committed) && output->retry_on_conflict &&
          attempt < kMaxConflictRetries) {
        co_await Sleep(ConflictPause(attempt), run_.stop());
        continue;
      }
      v1::Event refused = ErrorEvent(
          call,
          fmt::format("none of this call's file changes were saved: {}", MessageOf(committed)));
      if (output->result.has_receipt()) {
        *refused.mutable_tool_result()->mutable_receipt() = output->result.receipt();
      }
      co_return co_await run_.Record(std::move(refused));
    }
  }

  // Passes `call` through the middleware from `layer` inwards, and then to its tool.
  Task<StatusOr<ToolOutput>> CallTool(size_t layer, const v1::ToolCall& call,
                                      const ModelRequest& request) {
    if (layer < chain_.size()) {
      const Middleware::NextToolCall next = [&] { return CallTool(layer + 1, call, request); };
      co_return co_await chain_[layer]->AroundToolCall(run_, call, next);
    }
    if (run_.stop().stop_requested()) co_return Cancelled("the run was cancelled");
    std::vector<std::string_view> names;
    for (const auto& tool : request.tools) {
      if (tool->spec().name == call.name()) co_return co_await tool->Call(run_, call);
      names.push_back(tool->spec().name);
    }
    co_return NotFound("there is no tool {}; the tools are {}", Quote(call.name()),
                       fmt::join(names, ", "));
  }

  const Agent& agent_;
  Run& run_;
  std::vector<std::unique_ptr<Middleware>> chain_;
};

}  // namespace

Task<Status> RunLoop(const Agent& agent, Run& run) {
  Loop loop(agent, run);
  co_return co_await loop.Drive();
}

std::vector<v1::Event> ClosingEvents(const Conversation& conversation, const Status& outcome) {
  std::vector<v1::Event> events;
  for (const v1::ToolCall& call : conversation.UnansweredCalls()) {
    events.push_back(ErrorEvent(
        call,
        fmt::format("this call did not finish, and changed no file: {}", MessageOf(outcome))));
  }
  v1::RunFinished& finished = *events.emplace_back().mutable_run_finished();
  finished.set_state(outcome.ok()                 ? v1::RUN_STATE_COMPLETED
                     : absl::IsCancelled(outcome) ? v1::RUN_STATE_CANCELLED
                                                  : v1::RUN_STATE_FAILED);
  finished.set_error_code(outcome.raw_code());
  finished.set_error_message(ToValidUtf8(MessageOf(outcome)));
  finished.set_steps(conversation.steps());
  *finished.mutable_usage() = conversation.usage();
  return events;
}

}  // namespace deft::agent
