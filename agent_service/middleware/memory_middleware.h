#pragma once

#include <string>
#include <vector>

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// Puts the listed files at the end of the system prompt, as they are when each run starts.
//
// INVALID_ARGUMENT: a path is malformed, or is in none of the standard mounts.
StatusOr<MiddlewareFactory> MakeMemoryMiddleware(const std::vector<std::string>& paths);

}  // namespace deft::agent
