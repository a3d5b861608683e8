#pragma once

#include <set>
#include <string>
#include <vector>

#include "common/auth/caller.h"
#include "sandbox_service/command/limit_policy.h"
#include "sandbox_service/grants/grant_table.h"
#include "sandbox_service/mounts/skill_mount.h"
#include "sandbox_service/runtimes/runtimes.h"

namespace deft::sandbox {

// The skills that a command is for, as Command describes. Some may not be mounted.
struct Purpose {
  static Purpose Of(const v1::Command& command, const Caller& caller);

  std::set<std::string> skills;
  // Those that it cannot do without: it starts one's script, or names one's folder.
  std::set<std::string> required;
  std::string script_skill;
};

// What a command gets.
struct Plan {
  // What the caller is told of it.
  v1::CommandStarted Announce() const;

  const Runtime* runtime = nullptr;
  v1::Limits limits;
  std::set<Domain> domains;
  Variables secrets;
  std::vector<std::string> unmet_needs;
};

// Sets what skills declare against what the operator allows. Thread-safe.
class Planner {
 public:
  Planner(Runtimes& runtimes, const LimitPolicy& limits, const GrantTable& grants)
      : runtimes_(runtimes), limits_(limits), grants_(grants) {}

  // `mount` may be null. A domain that is not granted is only left out, since a skill often has
  // work that it can do without one.
  //
  // FAILED_PRECONDITION: a required skill lacks anything else. The message lists all that it lacks.
  // INVALID_ARGUMENT: there is no such runtime.
  // DATA_LOSS: as SkillMount::Read.
  StatusOr<Plan> Make(const v1::Command& command, const Caller& caller, const Purpose& purpose,
                      const SkillMount* mount) const;

 private:
  struct Claim;

  StatusOr<std::vector<std::string>> Missing(const v1::Needs& needs, const Runtime& runtime) const;
  StatusOr<const Runtime*> ChooseRuntime(const std::vector<Claim>& claims) const;
  Status Grant(const Claim& claim, const Caller& caller, v1::Limits& needed, Plan& plan) const;

  Runtimes& runtimes_;
  const LimitPolicy& limits_;
  const GrantTable& grants_;
};

}  // namespace deft::sandbox
