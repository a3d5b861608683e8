// A skill's cases, as its author wrote them.
#pragma once

#include "common/base/status.h"
#include "common/skill/bundle.h"
#include "common/skill/needs.h"
#include "deft/v1/agent.pb.h"

namespace deft::agent {

// Those that `header` asks for, with the defaults filled in.
//
// INVALID_ARGUMENT: there are none, or one is malformed.
StatusOr<v1::EvaluationPlan> ReadPlan(const SkillBundle& skill, const v1::EvaluateHeader& header);

// A skill as its trials have it.
struct Candidate {
  // INVALID_ARGUMENT: it does not load, or cannot run on `platform`.
  static StatusOr<Candidate> Of(const SkillBundle& skill, const Platform& platform);

  // `prompt`, without any "/NAME" at its start that would pin this skill.
  std::string Unpinned(std::string prompt) const;

  std::string name;
  bool is_hidden = false;
  SkillBundle files;  // Without its cases, so that a model cannot look up what is wanted of it.
};

// INVALID_ARGUMENT: every case that should activate it pins it, although a model could choose it.
Status CheckTestsChoice(const v1::EvaluationPlan& plan, const Candidate& candidate);

// Why `text` fails `check`, which must come from ReadPlan.
std::vector<std::string> FailuresOf(const v1::OutcomeCheck& check, std::string_view text);

}  // namespace deft::agent
