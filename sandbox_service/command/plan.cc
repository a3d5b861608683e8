#include "sandbox_service/command/plan.h"

#include <utility>

#include <re2/re2.h>

#include "common/attest/receipt.h"
#include "common/base/text.h"
#include "common/files/path.h"
#include "sandbox_service/runtimes/inventory.h"

namespace deft::sandbox {

struct Planner::Claim {
  const v1::ReceiptSkill& skill;
  v1::Needs needs;
  bool is_required = false;
  bool is_script = false;
};

Purpose Purpose::Of(const v1::Command& command, const Caller& caller) {
  Purpose purpose;
  if (IsBelow(command.script(), kSkillsPath)) {
    purpose.script_skill = Split(command.script(), '/')[2];
    purpose.skills = purpose.required = {purpose.script_skill};
    return purpose;
  }
  purpose.skills.insert(command.active_skills().begin(), command.active_skills().end());
  // The gate's checks run however much a submission lacks.
  if (caller.via_registry) return purpose;
  static const RE2 kFolder(R"((?:^|[^\w.-])/skills/+([^/\s"'`;|&<>()$]+))");
  for (const std::string& argument : ArgumentsOf(command)) {
    re2::StringPiece rest = argument;
    for (std::string name; RE2::FindAndConsume(&rest, kFolder, &name);)
      purpose.required.insert(name);
  }
  purpose.skills.insert(purpose.required.begin(), purpose.required.end());
  return purpose;
}

v1::CommandStarted Plan::Announce() const {
  v1::CommandStarted started;
  for (const Domain& domain : domains) started.mutable_grants()->add_domains(domain.ToString());
  for (const auto& [name, value] : secrets) started.mutable_grants()->add_secrets(name);
  started.mutable_unmet_needs()->Add(unmet_needs.begin(), unmet_needs.end());
  return started;
}

StatusOr<Plan> Planner::Make(const v1::Command& command, const Caller& caller,
                             const Purpose& purpose, const SkillMount* mount) const {
  std::vector<Claim> claims;
  for (const std::string& name : purpose.skills) {
    const v1::ReceiptSkill* skill = mount != nullptr ? mount->Find(name) : nullptr;
    if (skill == nullptr) continue;
    ASSIGN_OR_RETURN(v1::Needs needs, mount->NeedsOf(*skill));
    claims.push_back(
        {*skill, std::move(needs), purpose.required.contains(name), name == purpose.script_skill});
  }
  Plan plan;
  ASSIGN_OR_RETURN(plan.runtime, command.runtime().empty() ? ChooseRuntime(claims)
                                                           : runtimes_.Find(command.runtime()));
  v1::Limits needed;
  for (const Claim& claim : claims) RETURN_IF_ERROR(Grant(claim, caller, needed, plan));
  plan.limits = limits_.Complete(command.limits(), needed);
  return plan;
}

StatusOr<std::vector<std::string>> Planner::Missing(const v1::Needs& needs,
                                                    const Runtime& runtime) const {
  if (!NeedsSoftware(needs)) return std::vector<std::string>();
  ASSIGN_OR_RETURN(const v1::RuntimeInventory* inventory, runtimes_.InventoryOf(runtime));
  return MissingSoftware(needs, *inventory);
}

// The first of those that lack least, for the required skills and then for the others.
StatusOr<const Runtime*> Planner::ChooseRuntime(const std::vector<Claim>& claims) const {
  const Runtime* best = nullptr;
  std::pair<size_t, size_t> least;
  for (const Runtime& runtime : runtimes_.all()) {
    std::pair<size_t, size_t> lacks;
    for (const Claim& claim : claims) {
      ASSIGN_OR_RETURN(const auto missing, Missing(claim.needs, runtime));
      (claim.is_required ? lacks.first : lacks.second) += missing.size();
    }
    if (best == nullptr || lacks < least) std::tie(best, least) = std::pair(&runtime, lacks);
    if (least.first + least.second == 0) break;
  }
  return best;
}

Status Planner::Grant(const Claim& claim, const Caller& caller, v1::Limits& needed,
                      Plan& plan) const {
  ASSIGN_OR_RETURN(std::vector<std::string> lacks, Missing(claim.needs, *plan.runtime));
  for (std::string& limit : limits_.Raise(needed, claim.needs)) lacks.push_back(std::move(limit));
  // Nobody has approved a submission yet.
  const Allowance allowed =
      caller.via_registry ? Allowance() : grants_.For(caller.tenant, claim.skill, claim.is_script);
  std::vector<std::string> goes_without;
  for (const std::string& name : claim.needs.secrets()) {
    if (const auto secret = allowed.secrets.find(name); secret != allowed.secrets.end()) {
      plan.secrets.insert(*secret);
    } else if (claim.is_script) {
      lacks.push_back(fmt::format("the secret {}, which is not granted", name));
    } else {
      goes_without.push_back(fmt::format("the secret {}, which only run_skill_script gets", name));
    }
  }
  for (const std::string& text : claim.needs.domains()) {
    const StatusOr<Domain> declared = Domain::Parse(text);
    std::set<Domain> granted;
    for (const Domain& domain : allowed.domains) {
      if (const auto both = declared.ok() ? declared->Overlap(domain) : std::nullopt)
        granted.insert(*both);
    }
    if (granted.empty())
      goes_without.push_back(fmt::format("the domain {}, which is not granted", text));
    plan.domains.merge(granted);
  }

  const bool is_refused = claim.is_required && !lacks.empty();
  lacks.insert(lacks.end(), goes_without.begin(), goes_without.end());
  if (lacks.empty()) return OkStatus();
  const std::string list =
      fmt::format("the skill {} needs {}", claim.skill.name(), Join(lacks, "; "));
  if (is_refused) {
    return FailedPrecondition("nothing was run, because in the runtime {} {}", plan.runtime->name(),
                              Abbreviate(list, 2'000));
  }
  plan.unmet_needs.push_back(Abbreviate(list, 2'000));
  return OkStatus();
}

}  // namespace deft::sandbox
