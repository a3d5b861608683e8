#pragma once

#include <string_view>

#include "common/base/host_file.h"
#include "common/base/status.h"
#include "common/skill/bundle.h"

namespace deft {

// Whether tools and operating systems leave files of this name about: .git, __pycache__, .DS_Store
// and __MACOSX are never part of a skill.
bool IsLitter(std::string_view name);

// INVALID_ARGUMENT: `target`, where a link ends up, is outside the skill at `root`, or is litter.
Status CheckLinkTarget(std::string_view link, const fs::path& target, const fs::path& root);

// Reads a skill's folder, exactly as saved. A link inside it becomes the file or folder it names.
//
// INVALID_ARGUMENT: it holds a special file, or a link that leaves it, loops or names litter.
// Also fails as Manifest::Of does.
StatusOr<SkillBundle> PackSkill(const fs::path& folder);

}  // namespace deft
