#pragma once

#include <memory>

#include "agent_service/middleware/skills/registry_view.h"
#include "agent_service/middleware/skills/source.h"
#include "common/skill/reference.h"

namespace deft::agent {

// A "registry:" source. Versions are chosen from the signed index, not by the registry.
std::unique_ptr<const SkillSource> MakeRegistrySource(SkillReference reference,
                                                      RegistryView& registry, Platform platform);

// Has `diagnostics` say what `index` now does about whether that version is deprecated.
void NoteDeprecation(const VerifiedIndex& index, const std::string& name,
                     const std::string& version, Diagnostics& diagnostics);

}  // namespace deft::agent
