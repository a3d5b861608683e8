#pragma once

#include <memory>
#include <set>
#include <string>

#include "agent_service/files/mount.h"
#include "agent_service/skills/catalog.h"
#include "agent_service/skills/sources/registry_view.h"

namespace deft::agent {

// The third level of disclosure: a run's read-only skills as files under /skills, for the file
// tools and the shell alike.
//
// `revealed` names the hidden skills that have been pinned. `registry` may be null if no skill is
// signed.
std::shared_ptr<const Mount> MakeSkillsMount(std::shared_ptr<const Catalog> catalog,
                                             std::set<std::string> revealed, RegistryView* registry,
                                             Run& run);

// Null if `files` has no such mount.
std::shared_ptr<const Catalog> MountedCatalog(const FileTree& files);

}  // namespace deft::agent
