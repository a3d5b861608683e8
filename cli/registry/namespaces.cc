// `deft namespace`, and `deft admin audit`.
#include <yaml-cpp/yaml.h>

#include "cli/registry/calls.h"
#include "cli/registry/commands.h"
#include "cli/terminal.h"
#include "common/attest/audit.h"
#include "common/auth/token.h"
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
  // The registry cannot tell an empty list from none, and would fill in the default.
  const YAML::Node written = YAML::LoadFile(options.file);
  for (const char* key : {"readers", "submitters", "approvers", "administrators"}) {
    if (written[key] && written[key].IsSequence() && written[key].size() == 0)
      return InvalidArgument("{} is empty: write [nobody], or leave it out for the default", key);
  }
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

StatusOr<int> ShowAudit(const AdminOptions& options) {
  ASSIGN_OR_RETURN(const Registry registry, ConnectToRegistry());
  ASSIGN_OR_RETURN(const Trust trust, Trust::Load(registry.config().trust()));
  ASSIGN_OR_RETURN(const std::string tenant, ClaimedTenant(registry.config()));
  v1::ListAuditEntriesRequest request;
  request.set_namespace_(options.namespace_name);
  std::vector<std::string> texts;
  v1::Envelope head;
  RETURN_IF_ERROR(registry.ForEachPage(
      &Registry::Stub::ListAuditEntries, request, [&](const v1::ListAuditEntriesResponse& page) {
        texts.insert(texts.end(), page.entries().begin(), page.entries().end());
        head = page.head();
      }));

  AuditChain chain;
  bool holds_expected = options.expect.empty();
  std::vector<std::vector<std::string>> rows;
  for (const std::string& text : texts) {
    ASSIGN_OR_RETURN(const v1::AuditEntry entry, chain.Add(text));
    holds_expected = holds_expected || chain.digest() == options.expect;
    if (options.json) PrintJson(entry);
    rows.push_back({std::to_string(entry.number()), ShortTime(entry.time()),
                    entry.user() + (entry.via_agent() ? " (agent)" : ""), entry.action(),
                    entry.subject(), Abbreviate(entry.detail(), 120)});
  }
  if (!options.json)
    PrintTable({"#", "TIME", "WHO", "ACTION", "SUBJECT", "DETAIL"}, rows,
               "Nothing has been done there.");
  RETURN_IF_ERROR(chain.CheckEnd(head, NamespaceOwner(tenant, options.namespace_name),
                                 options.namespace_name, trust.registry));
  if (!holds_expected)
    return DataLoss("the log has no entry {}, so it has been rewritten or restored since",
                    options.expect);
  if (!texts.empty())
    PrintNote(
        fmt::format("verified to entry {}, whose digest is {}", chain.entries(), chain.digest()));
  return kSuccess;
}

}  // namespace deft::cli
