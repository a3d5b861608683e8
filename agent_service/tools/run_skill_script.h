#pragma once

#include <memory>
#include <string>
#include <vector>

#include "agent_service/tools/shell.h"

namespace deft::agent {

// Runs a file of a skill with a list of arguments, and no shell. The skill must be read-only, or
// below one of `editable_folders`: running a file that the model can write is as much as `execute`.
std::shared_ptr<const Tool> MakeRunSkillScriptTool(const Shell& shell,
                                                   std::vector<std::string> editable_folders);

}  // namespace deft::agent
