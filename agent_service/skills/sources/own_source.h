#pragma once

#include <memory>
#include <string>

#include "agent_service/skills/sources/source.h"

namespace deft::agent {

// A folder of the agent's own files, such as "/my-skills". It is searched as a "dir:" is, and its
// skills stay where they are.
std::unique_ptr<const SkillSource> MakeOwnSource(std::string folder);

}  // namespace deft::agent
