// `deft namespace`.

#include "cli/registry/calls.h"
#include "cli/registry/commands.h"
#include "cli/terminal.h"
#include "common/config/config_writer.h"

namespace deft::cli {
namespace {

template <typename Response>
int PrintPolicy(const Response& response, const AdminOptions& options) {
  if (options.json) {
    PrintJson(response);
  } else {
    PrintText(fmt::format("# revision {}\n{}", response.revision(), ToYaml(response.policy())));
  }
  return kSuccess;
}

}  // namespace

StatusOr<int> ShowPolicy(const AdminOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, ConnectToRegistry());
  v1::GetPolicyRequest request;
  request.set_namespace_(options.namespace_name);
  ASSIGN_OR_RETURN(const auto response, registry.Call(&Registry::Stub::GetPolicy, request));
  for (const std::string& id : response.revoked_key_ids()) PrintNote("revoked key: " + id);
  return PrintPolicy(response, options);
}

StatusOr<int> SetPolicy(const AdminOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, ConnectToRegistry());
  v1::SetPolicyRequest request;
  request.set_namespace_(options.namespace_name);
  RETURN_IF_ERROR(LoadConfigFile(options.file, *request.mutable_policy()));
  if (options.revision) request.set_expected_revision(*options.revision);
  ASSIGN_OR_RETURN(const auto response, registry.Call(&Registry::Stub::SetPolicy, request));
  return PrintPolicy(response, options);
}

StatusOr<int> RevokeKey(const AdminOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, ConnectToRegistry());
  v1::RevokeKeyRequest request;
  request.set_namespace_(options.namespace_name);
  request.set_key_id(options.key_id);
  if (fs::exists(options.key_id)) {
    ASSIGN_OR_RETURN(const PublicKey key, PublicKey::Load(options.key_id));
    request.set_key_id(key.id());
  }
  request.set_reason(options.reason);
  ASSIGN_OR_RETURN(const auto response, registry.Call(&Registry::Stub::RevokeKey, request));
  if (options.json) {
    PrintJson(response);
    return kSuccess;
  }
  PrintLine("revoked the key " + request.key_id());
  if (response.revoked().empty()) PrintNote("No released version rested on it alone.");
  for (const v1::VersionId& id : response.revoked())
    PrintLine(fmt::format("revoked {}/{}@{}", id.namespace_(), id.name(), id.version()));
  return kSuccess;
}

}  // namespace deft::cli
