#pragma once

#include "deft/v1/gate.pb.h"
#include "deft/v1/registry.pb.h"

namespace deft::registry {

// `version` with what stands between it and its release under `policy`, if it is pending. That is
// worked out each time and never stored, so a change of policy applies to what is already waiting.
v1::SkillVersion WithBlockers(v1::SkillVersion version, const v1::NamespacePolicy& policy);

// Whether `policy` requires an evaluation, and this is on its agent, with enough trials.
bool IsConclusive(const v1::Evaluation& evaluation, const v1::EvaluationPolicy& policy);

}  // namespace deft::registry
