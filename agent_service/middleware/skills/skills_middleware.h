#pragma once

#include <memory>

#include "agent_service/loop/middleware.h"
#include "agent_service/middleware/skills/library.h"

namespace deft::agent {

// Gives a run its skills, fixed by digest as it starts, and discloses them in three levels: a line
// each in the prompt; the instructions when the model reads a SKILL.md, which activates that skill;
// and every other file under /skills, for when it is needed.
MiddlewareFactory MakeSkillsMiddleware(std::shared_ptr<const SkillLibrary> library);

}  // namespace deft::agent
