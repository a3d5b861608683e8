#pragma once

#include <memory>

#include "agent_service/loop/runner.h"
#include "agent_service/middleware/skills/registry_view.h"
#include "agent_service/models/http_client.h"
#include "agent_service/service_tokens.h"
#include "common/clients/registry_client.h"
#include "common/clients/sandbox_client.h"
#include "deft/v1/config.pb.h"

namespace deft::agent {

// The other services, as far as the configuration names them. Each may be null.
struct Peers {
  static StatusOr<Peers> Connect(const v1::Config& config);

  std::unique_ptr<ServiceTokens> tokens;
  std::unique_ptr<RegistryClient> registry_client;
  std::unique_ptr<RegistryView> registry;
  std::unique_ptr<SandboxClient> sandbox;
};

// Turns the configuration into agents, so that whatever is wrong with it shows at start-up. `peers`
// and `http` must outlive them.
StatusOr<Agents> AssembleAgents(const v1::Config& config, const fs::path& config_folder,
                                const Peers& peers, HttpClient& http);

}  // namespace deft::agent
