#pragma once

#include <memory>

#include "agent_service/loop/tool.h"

namespace deft::agent {

inline constexpr std::string_view kSearchSkills = "search_skills";

// It searches the catalogue that the run has under /skills.
std::shared_ptr<const Tool> MakeSearchSkillsTool();

}  // namespace deft::agent
