// A skill's bill of materials: its files, and the packages that it declares or locks.
#pragma once

#include <string>

#include "common/skill/bundle.h"
#include "deft/v1/registry.pb.h"

namespace deft::registry {

// CycloneDX 1.6, in JSON. The same version always gives the same text.
std::string MakeSbom(const v1::SkillVersion& version, const SkillBundle& bundle);

}  // namespace deft::registry
