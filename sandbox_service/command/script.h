#pragma once

#include <string>

#include "common/base/status.h"
#include "sandbox_service/jail/runtime.h"
#include "sandbox_service/mounts/private_mounts.h"
#include "sandbox_service/mounts/skill_mount.h"

namespace deft::sandbox {

// The file at `path`, as the command will find it, and what is to start it. `skills` may be null.
//
// NOT_FOUND: no mount has it.
// FAILED_PRECONDITION: it has no #! line, known extension or execute bit.
StatusOr<v1::StartedScript> FindScript(const std::string& path, const SkillMount* skills,
                                       const PrivateMounts& mounts, const Runtime& runtime);

// What a skill's script needs in order to import its skill's other files, as `sibling` or as
// `scripts.sibling`. If it `has_grants`, Python is also kept from importing any in the working
// folder, where the model could have put one.
Variables ImportPaths(const v1::StartedScript& script, bool has_grants, const Runtime& runtime);

}  // namespace deft::sandbox
