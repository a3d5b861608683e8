#pragma once

#include "common/skill/bundle.h"
#include "common/skill/diagnostic.h"

namespace deft::registry {

// What would make a skill that loads work badly: its length, a vague description, and references
// that are broken or lie behind other references. All are warnings.
Diagnostics Advise(const SkillBundle& bundle, const v1::Frontmatter& frontmatter);

}  // namespace deft::registry
