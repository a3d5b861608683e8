#include "skill_registry/access/namespaces.h"

#include <algorithm>

#include "common/attest/release.h"
#include "common/base/proto.h"
#include "common/base/text.h"

namespace deft::registry {

StatusOr<NamespaceId> Namespaces::IdOf(const Caller& caller, const std::string& name) {
  RETURN_IF_ERROR(CheckNamespace(name));
  return NamespaceId{NamespaceOwner(caller.tenant, name), name};
}

StatusOr<std::vector<std::string>> Namespaces::NamesFor(const Caller& caller) const {
  std::vector<NamespaceId> own;
  RETURN_IF_ERROR(store_.ReadAll([&](const DatabaseReader& reader) {
    return MoveInto(own, ListNamespaces(reader, caller.tenant));
  }));
  std::vector<std::string> names;
  for (NamespaceId& id : own) {
    if (id.name != kSystemNamespace) names.push_back(std::move(id.name));
  }
  names.emplace_back(kSystemNamespace);
  return names;
}

Status Namespaces::Read(
    const Caller& caller, const std::string& name, Right right,
    const std::function<Status(const NamespaceReader&, const Policy&)>& read) const {
  ASSIGN_OR_RETURN(const NamespaceId id, IdOf(caller, name));
  return store_.Read(id, [&](const NamespaceReader& space) -> Status {
    RETURN_IF_ERROR(CheckRight(caller, right, id, PolicyOf(space)));
    return read(space, PolicyOf(space));
  });
}

Status Namespaces::Change(
    const Caller& caller, const std::string& name, Right right,
    const std::function<Status(NamespaceWriter&, const Policy&)>& change) const {
  ASSIGN_OR_RETURN(const NamespaceId id, IdOf(caller, name));
  return store_.Change(id, caller, [&](NamespaceWriter& space) -> Status {
    RETURN_IF_ERROR(CheckRight(caller, right, id, PolicyOf(space)));
    return change(space, PolicyOf(space));
  });
}

StatusOr<v1::GetPolicyResponse> Namespaces::GetPolicy(const Caller& caller,
                                                      const v1::GetPolicyRequest& request) const {
  v1::GetPolicyResponse response;
  RETURN_IF_ERROR(Read(caller, request.namespace_(), Right::kInspect,
                       [&](const NamespaceReader& space, const Policy& policy) {
                         *response.mutable_policy() = policy;
                         response.set_revision(space.record().policy_revision());
                         *response.mutable_revoked_key_ids() = space.record().revoked_key_ids();
                         return OkStatus();
                       }));
  return response;
}

StatusOr<v1::SetPolicyResponse> Namespaces::SetPolicy(const Caller& caller,
                                                      const v1::SetPolicyRequest& request) const {
  v1::SetPolicyResponse response;
  RETURN_IF_ERROR(Change(
      caller, request.namespace_(), Right::kAdminister,
      [&](NamespaceWriter& space, const Policy& old) -> Status {
        if (!request.has_policy()) return InvalidArgument("policy is not set");
        ASSIGN_OR_RETURN(*response.mutable_policy(), CompletePolicy(request.policy(), scanners_));
        const Policy& policy = response.policy();
        if (space.id().name == kSystemNamespace && !ReadersOf(policy).empty())
          return InvalidArgument("everyone reads {}", kSystemNamespace);
        NamespaceRecord& record = space.mutable_record();
        response.set_revision(record.policy_revision());
        if (record.has_policy() && old.SerializeAsString() == policy.SerializeAsString())
          return OkStatus();
        if (request.has_expected_revision() &&
            request.expected_revision() != record.policy_revision()) {
          return Aborted("the policy is at revision {}, not {}", record.policy_revision(),
                         request.expected_revision());
        }
        if (ReadersOf(old) != ReadersOf(policy)) space.ChangeIndex();
        *record.mutable_policy() = policy;
        record.set_policy_revision(record.policy_revision() + 1);
        response.set_revision(record.policy_revision());
        return space.Log("set-policy", nullptr, ToJson(policy));
      }));
  return response;
}

}  // namespace deft::registry
