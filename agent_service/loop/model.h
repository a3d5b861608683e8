#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/loop/conversation.h"
#include "agent_service/loop/tool.h"
#include "common/async/task.h"

namespace deft::agent {

struct ModelRequest {
  // Adds a paragraph to the end of the system prompt.
  void AddSection(std::string_view text) {
    if (!system_prompt.empty() && !text.empty()) system_prompt += "\n\n";
    system_prompt += text;
  }

  std::string system_prompt;
  // Only these can be called by the reply.
  std::vector<std::shared_ptr<const Tool>> tools;
  std::vector<EventPtr> messages;
};

struct ModelObserver {
  // Called from any thread, one call at a time.
  std::function<void(std::string_view)> on_text;
  // Awaited before each wait. An error ends the request.
  std::function<Task<Status>(v1::ModelRetried)> on_retry;
};

// Thread-safe: one instance serves every run.
class Model {
 public:
  virtual ~Model() = default;

  // A whole reply, whose calls have distinct IDs. Part of a reply is never returned.
  virtual Task<StatusOr<v1::AssistantMessage>> Complete(const ModelRequest& request,
                                                        const ModelObserver& observer,
                                                        std::stop_token stop) const = 0;
};

}  // namespace deft::agent
