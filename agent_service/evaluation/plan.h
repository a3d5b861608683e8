// A skill's cases, as its author wrote them.
#pragma once

#include "common/base/status.h"
#include "common/skill/bundle.h"
#include "deft/v1/agent.pb.h"

namespace deft::agent {

// Those that `header` asks for, with the defaults filled in.
//
// INVALID_ARGUMENT: there are none, or one is malformed.
StatusOr<v1::EvaluationPlan> ReadPlan(const SkillBundle& skill, const v1::EvaluateHeader& header);

// The skill without its folder of cases, so that a model cannot look up what is wanted of it.
StatusOr<SkillBundle> WithoutCases(const SkillBundle& skill);

// Why `text` fails `check`, which must come from ReadPlan.
std::vector<std::string> FailuresOf(const v1::OutcomeCheck& check, std::string_view text);

}  // namespace deft::agent
