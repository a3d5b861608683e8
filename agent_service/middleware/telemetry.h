#pragma once

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// The spans `invoke_agent` and `execute_tool` of OpenTelemetry's GenAI conventions, and the tools'
// metrics. A model's own client makes `chat`.
MiddlewareFactory MakeTelemetryMiddleware();

}  // namespace deft::agent
