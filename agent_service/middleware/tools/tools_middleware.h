#pragma once

#include "agent_service/loop/middleware.h"
#include "agent_service/middleware/tools/toolbox.h"

namespace deft::agent {

// Shows the model the toolbox's tools and the caller's own. Those that are for skills it shows only
// while ModelRequest::unlocked names them or their group. The agent's `own` tools, and then the
// first of any others, keep a name that two have.
MiddlewareFactory MakeToolsMiddleware(Toolbox toolbox, Tools own);

}  // namespace deft::agent
