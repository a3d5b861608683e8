#pragma once

#include <functional>

#include "skill_registry/access/namespaces.h"
#include "skill_registry/lifecycle/index_signer.h"

namespace deft::registry {

// The calls that only read. registry.proto gives the contracts. Thread-safe.
class Catalog {
 public:
  Catalog(const Namespaces& namespaces, const SigningKey& key, absl::Duration index_lifetime)
      : namespaces_(namespaces), key_(key), indexes_(key, index_lifetime) {}

  StatusOr<v1::Skill> Get(const Caller& caller, const v1::GetSkillRequest& request) const;
  StatusOr<v1::ListSkillsResponse> List(const Caller& caller,
                                        const v1::ListSkillsRequest& request) const;
  StatusOr<v1::ListSubmissionsResponse> ListSubmissions(
      const Caller& caller, const v1::ListSubmissionsRequest& request) const;
  StatusOr<v1::SkillVersion> Resolve(const Caller& caller,
                                     const v1::ResolveSkillRequest& request) const;
  StatusOr<std::string> GetSbom(const Caller& caller, const v1::VersionId& id) const;
  StatusOr<v1::ListAuditEntriesResponse> ListAuditEntries(
      const Caller& caller, const v1::ListAuditEntriesRequest& request) const;

  // `send` returns false once the client has gone.
  Status Fetch(const Caller& caller, const v1::FetchSkillRequest& request,
               const std::function<bool(const v1::FetchSkillResponse&)>& send) const;

  // A wait ends within a second of `has_gone` coming true.
  StatusOr<v1::GetIndexResponse> GetIndex(const Caller& caller, const v1::GetIndexRequest& request,
                                          const std::function<bool()>& has_gone);

 private:
  StatusOr<std::shared_ptr<const SignedIndex>> CurrentIndex(const Caller& caller,
                                                            const std::string& name);

  const Namespaces& namespaces_;
  const SigningKey key_;
  IndexSigner indexes_;
};

}  // namespace deft::registry
