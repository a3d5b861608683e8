#pragma once

#include <cstddef>
#include <memory>

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// Keeps a conversation within `context_tokens`. At 85% of that, or when the provider refuses a
// request as too long, `summarizer` writes a summary to take the place of the older messages. They
// go to a file in the same commit. Active skills and the plan stay as they are.
MiddlewareFactory MakeCompactionMiddleware(size_t context_tokens,
                                           std::shared_ptr<const Model> summarizer);

// Lets the model ask for that sooner.
std::shared_ptr<const Tool> MakeCompactConversationTool();

}  // namespace deft::agent
