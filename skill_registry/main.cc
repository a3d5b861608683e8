#include <utility>

#include "common/base/proto.h"
#include "common/rpc/service_main.h"
#include "skill_registry/rpc/registry_service.h"

namespace deft::registry {
namespace {

Status Run(const Launch& launch) {
  const v1::RegistryConfig& config = launch.config.registry();
  RETURN_IF_ERROR(RequireSetting(config.data_dir(), "registry.data_dir"));
  RETURN_IF_ERROR(RequireSetting(config.signing_key_file(), "registry.signing_key_file"));
  ASSIGN_OR_RETURN(const Listener listener, Listener::Create(config.server(), kRegistryPort));
  ASSIGN_OR_RETURN(const auto tokens, TokenVerifier::Create(launch.config.auth(), kRegistryName));
  ASSIGN_OR_RETURN(const SigningKey key, SigningKey::Load(config.signing_key_file()));
  ASSIGN_OR_RETURN(auto store, SkillStore::Open(config.data_dir()));

  Registry registry(std::move(store), key, DurationOr(config.index_lifetime(), absl::Hours(1)));
  RegistryService service(registry, *tokens);
  return Serve(launch, listener, service, v1::RegistryService::service_full_name());
}

}  // namespace
}  // namespace deft::registry

int main(int argc, char** argv) {
  return deft::ServiceMain(argc, argv, deft::kRegistryName,
                           "Stores and signs immutable skill versions.", deft::registry::Run);
}
