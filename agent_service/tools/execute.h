#pragma once

#include <memory>

#include "agent_service/loop/tool.h"
#include "agent_service/service_tokens.h"
#include "common/clients/sandbox_client.h"

namespace deft::agent {

// Runs a shell command in the sandbox, on the same files that the file tools see.
std::shared_ptr<const Tool> MakeExecuteTool(const SandboxClient& sandbox,
                                            const ServiceTokens& tokens);

}  // namespace deft::agent
