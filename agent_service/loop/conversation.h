#pragma once

#include <memory>
#include <vector>

#include "deft/v1/events.pb.h"

namespace deft::agent {

using EventPtr = std::shared_ptr<const v1::Event>;

// What a thread's events add up to.
class Conversation {
 public:
  void Add(const EventPtr& event);

  // The user messages, assistant messages and tool results. Results follow their message in the
  // order of its calls, whatever order they finished in, since some models match them by position.
  const std::vector<EventPtr>& messages() const { return messages_; }

  // The calls of the last assistant message that have no result yet.
  std::vector<v1::ToolCall> UnansweredCalls() const;

  const v1::PromptChanged& last_prompt() const { return last_prompt_; }

  // Of the latest run.
  uint32_t steps() const { return steps_; }
  const v1::Usage& usage() const { return usage_; }

 private:
  void AddResult(const EventPtr& event);

  std::vector<EventPtr> messages_;
  EventPtr last_reply_;
  size_t first_result_ = 0;  // Where in `messages_` the results of `last_reply_` start.
  v1::PromptChanged last_prompt_;
  uint32_t steps_ = 0;
  v1::Usage usage_;
};

}  // namespace deft::agent
