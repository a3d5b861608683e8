#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "skill_registry/access/policy.h"
#include "skill_registry/store/skill_store.h"

namespace deft::registry {

using Policy = v1::NamespacePolicy;

// The store, as far as a caller has the right to it. It is the one place where a request's
// namespace meets the caller's tenant, and a right is checked against the policy of the same moment
// as what it guards. Thread-safe.
class Namespaces {
 public:
  // `default_policy` is complete.
  Namespaces(SkillStore& store, Policy default_policy, std::set<std::string> scanners)
      : store_(store), default_policy_(std::move(default_policy)), scanners_(std::move(scanners)) {}

  // Those of the caller's tenant in order, and then `system`, whoever may read them.
  StatusOr<std::vector<std::string>> NamesFor(const Caller& caller) const;

  SkillStore& store() const { return store_; }

  Status Read(const Caller& caller, const std::string& name, Right right,
              const std::function<Status(const NamespaceReader&, const Policy&)>& read) const;
  Status Change(const Caller& caller, const std::string& name, Right right,
                const std::function<Status(NamespaceWriter&, const Policy&)>& change) const;

  // registry.proto gives the contracts.
  StatusOr<v1::GetPolicyResponse> GetPolicy(const Caller& caller,
                                            const v1::GetPolicyRequest& request) const;
  StatusOr<v1::SetPolicyResponse> SetPolicy(const Caller& caller,
                                            const v1::SetPolicyRequest& request) const;

 private:
  static StatusOr<NamespaceId> IdOf(const Caller& caller, const std::string& name);

  const Policy& PolicyOf(const NamespaceReader& space) const {
    return space.record().has_policy() ? space.record().policy() : default_policy_;
  }

  SkillStore& store_;
  const Policy default_policy_;
  const std::set<std::string> scanners_;
};

}  // namespace deft::registry
