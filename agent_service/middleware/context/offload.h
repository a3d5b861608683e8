#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// Puts a tool's result of over `result_tokens`, or a user's message of over `message_tokens`, in a
// file, and gives the model its path and a preview. The file tools bound their own results.
MiddlewareFactory MakeOffloadMiddleware(size_t result_tokens, size_t message_tokens);

// Plans a file in one of the mounts that the agent can only read.
Task<StatusOr<std::vector<FileWrite>>> PlanOwnFile(Run& run, const std::string& path,
                                                   std::string_view content);

}  // namespace deft::agent
