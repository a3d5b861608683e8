#pragma once

#include "common/auth/caller.h"
#include "deft/v1/sandbox.pb.h"
#include "sandbox_service/command/plan.h"
#include "sandbox_service/mounts/skill_mount.h"

namespace deft::sandbox {

// The part of a receipt that is known before the command starts. `skills` may be null.
v1::Receipt BeginReceipt(const Caller& caller, const v1::Command& command, const Purpose& purpose,
                         const Plan& plan, const SkillMount* skills);

}  // namespace deft::sandbox
