#include <fcntl.h>
#include <sys/file.h>

#include "cli/client.h"
#include "cli/commands/commands.h"
#include "cli/dev/dev_config.h"
#include "cli/dev/identity.h"
#include "cli/dev/supervisor.h"
#include "cli/terminal.h"
#include "common/auth/token.h"
#include "common/base/json.h"
#include "common/config/config_writer.h"

namespace deft::cli {
namespace {

// Claims DEFT_DIR for as long as the descriptor is open.
StatusOr<Descriptor> ClaimDeftDir() {
  if (!fs::exists(DeftDir())) {
    RETURN_IF_ERROR(MakeHostFolder(DeftDir()));
    // It holds private keys and conversations, often inside a checkout.
    fs::permissions(DeftDir(), fs::perms::owner_all);
    RETURN_IF_ERROR(WriteHostFile(DeftDir() / ".gitignore", "*\n"));
  }
  ASSIGN_OR_RETURN(Descriptor lock,
                   Descriptor::Open(DeftDir() / "dev.lock", O_RDONLY | O_CREAT, 0600));
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    return FailedPrecondition("another `deft dev` is using {}; stop it, or set DEFT_DIR",
                              DeftDir().string());
  }
  return lock;
}

// Each needs to know where those before it listen.
StatusOr<v1::ClientConfig> StartServices(v1::Config config, Supervisor& supervisor) {
  const fs::path path = DeftDir() / "services.yaml";
  const auto write = [&] {
    return ReplaceHostFile(path,
                           "# `deft dev` writes this file each time it starts.\n" + ToYaml(config));
  };
  v1::ClientConfig client;
  RETURN_IF_ERROR(write());
  RETURN_IF_ERROR(supervisor.Start(kSandboxName, path));
  ASSIGN_OR_RETURN(*client.mutable_sandbox()->mutable_address(),
                   supervisor.AwaitAddress(kSandboxName));

  if (!config.registry().has_sandbox())
    *config.mutable_registry()->mutable_sandbox() = client.sandbox();
  RETURN_IF_ERROR(write());
  RETURN_IF_ERROR(supervisor.Start(kRegistryName, path));
  ASSIGN_OR_RETURN(*client.mutable_registry()->mutable_address(),
                   supervisor.AwaitAddress(kRegistryName));

  v1::AgentServiceConfig& agent = *config.mutable_agent_service();
  if (!agent.has_registry()) *agent.mutable_registry() = client.registry();
  if (!agent.has_sandbox()) *agent.mutable_sandbox() = client.sandbox();
  RETURN_IF_ERROR(write());
  RETURN_IF_ERROR(supervisor.Start(kAgentName, path));
  ASSIGN_OR_RETURN(*client.mutable_agent()->mutable_address(), supervisor.AwaitAddress(kAgentName));
  *client.mutable_trust() = config.trust();
  return client;
}

}  // namespace

StatusOr<int> Dev(const DevOptions& options) {
  ASSIGN_OR_RETURN(const v1::Config config,
                   DevConfig(options.config, options.free_ports, DeftDir()));
  ASSIGN_OR_RETURN(const Descriptor claim, ClaimDeftDir());
  RETURN_IF_ERROR(EnsureDevKeys(DeftDir()));
  Supervisor supervisor;
  ASSIGN_OR_RETURN(v1::ClientConfig client, StartServices(config, supervisor));

  Caller user{std::string(kDevName), std::string(kDevName)};
  ASSIGN_OR_RETURN(const std::string plain_token, MintDevToken(user));
  user.roles = {std::string(kPublisherRole),      std::string(kApproverRole),
                std::string(kNamespaceAdminRole), std::string(kPlatformAdminRole),
                std::string(kExecutorRole),       std::string(kMemoryAdminRole),
                std::string(kTenantAdminRole)};
  ASSIGN_OR_RETURN(*client.mutable_token(), MintDevToken(user));
  RETURN_IF_ERROR(ReplaceHostFile(ClientConfigPath(), ToYaml(client), 0600));

  if (config.agents().empty()) {
    PrintNote(
        "There is no agent to run. For one, give --config, or set DEFT_MODEL with OPENAI_BASE_URL "
        "or OPENAI_API_KEY.");
  }
  PrintText(fmt::format(
      "ready agent={} registry={} sandbox={}\n"
      "grpcurl -plaintext -H 'authorization: Bearer {}' {} deft.v1.RegistryService/ListSkills\n",
      client.agent().address(), client.registry().address(), client.sandbox().address(),
      plain_token, client.registry().address()));
  RETURN_IF_ERROR(supervisor.Wait());
  return kSuccess;
}

StatusOr<int> Token(const TokenOptions& options) {
  ASSIGN_OR_RETURN(const std::string token, MintDevToken(options.caller));
  PrintLine(options.json ? fmt::format(R"({{"token":{}}})", JsonString(token)) : token);
  return kSuccess;
}

}  // namespace deft::cli
