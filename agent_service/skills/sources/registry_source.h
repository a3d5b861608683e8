#pragma once

#include <memory>

#include "agent_service/skills/sources/registry_view.h"
#include "agent_service/skills/sources/source.h"
#include "common/skill/reference.h"

namespace deft::agent {

// A "registry:" source. Versions are chosen from the signed index, not by the registry.
std::unique_ptr<const SkillSource> MakeRegistrySource(SkillReference reference,
                                                      RegistryView& registry, Platform platform);

}  // namespace deft::agent
