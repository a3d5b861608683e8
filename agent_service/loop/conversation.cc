#include "agent_service/loop/conversation.h"

#include <algorithm>
#include <span>

#include "common/base/status.h"

namespace deft::agent {

void Conversation::Add(const EventPtr& event) {
  if (event->has_run_started()) {
    steps_ = 0;
    usage_.Clear();
  } else if (event->has_prompt_changed()) {
    last_prompt_ = event->prompt_changed();
  } else if (event->has_user_message()) {
    messages_.push_back(event);
  } else if (event->has_tool_result()) {
    AddResult(event);
  } else if (event->has_assistant_message()) {
    messages_.push_back(event);
    last_reply_ = event;
    first_result_ = messages_.size();
    ++steps_;
    const v1::Usage& more = event->assistant_message().usage();
    usage_.set_input_tokens(usage_.input_tokens() + more.input_tokens());
    usage_.set_output_tokens(usage_.output_tokens() + more.output_tokens());
    usage_.set_cached_input_tokens(usage_.cached_input_tokens() + more.cached_input_tokens());
    usage_.set_reasoning_tokens(usage_.reasoning_tokens() + more.reasoning_tokens());
  }
}

void Conversation::AddResult(const EventPtr& event) {
  CHECK(last_reply_ != nullptr);
  const auto& calls = last_reply_->assistant_message().tool_calls();
  const auto place_of_call = [&](const EventPtr& result) {
    return std::ranges::find(calls, result->tool_result().call_id(), &v1::ToolCall::id);
  };
  const auto results = messages_.begin() + static_cast<ptrdiff_t>(first_result_);
  messages_.insert(
      std::ranges::upper_bound(results, messages_.end(), place_of_call(event), {}, place_of_call),
      event);
}

std::vector<v1::ToolCall> Conversation::UnansweredCalls() const {
  std::vector<v1::ToolCall> unanswered;
  if (last_reply_ == nullptr) return unanswered;
  for (const v1::ToolCall& call : last_reply_->assistant_message().tool_calls()) {
    const auto answers = [&](const EventPtr& event) {
      return event->tool_result().call_id() == call.id();
    };
    if (std::ranges::none_of(std::span(messages_).subspan(first_result_), answers)) {
      unanswered.push_back(call);
    }
  }
  return unanswered;
}

}  // namespace deft::agent
