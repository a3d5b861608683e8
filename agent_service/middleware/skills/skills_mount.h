#pragma once

#include <memory>
#include <set>
#include <string>

#include "agent_service/files/mount.h"
#include "agent_service/middleware/skills/catalog.h"
#include "agent_service/middleware/skills/registry_view.h"

namespace deft::agent {

// The third level of disclosure: a run's whole catalogue as read-only files under /skills, for the
// file tools and the shell alike.
//
// `active` names the skills that the run has activated so far. `registry` may be null if no skill
// is signed.
std::unique_ptr<const Mount> MakeSkillsMount(std::shared_ptr<const Catalog> catalog,
                                             std::shared_ptr<const std::set<std::string>> active,
                                             RegistryView* registry, Run& run);

}  // namespace deft::agent
