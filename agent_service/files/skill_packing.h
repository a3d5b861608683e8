#pragma once

#include "agent_service/files/file_tree.h"
#include "common/skill/manifest.h"

namespace deft::agent {

// The manifest of a skill among an agent's files, as PackSkill makes one on a host. May block.
//
// INVALID_ARGUMENT: it has no SKILL.md, or a link that leaves it.
// Also fails as Manifest::Of does.
StatusOr<Manifest> PackOwnSkill(const FileTree& files, const v1::FileEntry& folder);

}  // namespace deft::agent
