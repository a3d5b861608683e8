#pragma once

#include <memory>

#include "agent_service/skills/sources/source.h"

namespace deft::agent {

// The skill that a run is a trial of. For a trial without it, and for any other run, it is empty.
std::unique_ptr<const SkillSource> MakeTrialSource();

}  // namespace deft::agent
