#pragma once

#include <cstdint>

#include "agent_service/loop/middleware.h"

namespace deft::agent {

// Ends a run that has used what `run_budget` or its request allows. For a subagent, `own_steps`
// bounds each task as well, unless it is 0.
MiddlewareFactory MakeBudgetMiddleware(v1::Budget run_budget, uint32_t own_steps);

}  // namespace deft::agent
