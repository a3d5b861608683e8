#pragma once

#include <memory>
#include <string>

#include "agent_service/loop/service_tokens.h"
#include "agent_service/loop/tool.h"
#include "common/clients/registry_client.h"

namespace deft::agent {

// Submits a folder of /draft-skills to a namespace, as the run's user. The registry knows by the
// token that an agent did, and so releases it only once another person has approved it.
std::shared_ptr<const Tool> MakeSubmitSkillTool(const RegistryClient& registry,
                                                const ServiceTokens& tokens,
                                                std::string namespace_name);

}  // namespace deft::agent
