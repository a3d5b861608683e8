#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"
#include "sandbox_service/jail/policy.h"

namespace deft::sandbox {

// The arguments to put before a script's path: by its #! line, or else its extension, or else none
// if it is executable. Most scripts come without the execute bit, so Linux cannot be left to do
// this.
//
// FAILED_PRECONDITION: it has none of the three.
StatusOr<std::vector<std::string>> InterpreterOf(std::string_view path, std::string_view content,
                                                 bool is_executable, const Runtime& runtime);

// What a skill's script needs in order to import its skill's other files, as `sibling` or as
// `scripts.sibling`. If it `has_grants`, Python is also kept from importing any in the working
// folder, where the model could have put one.
Variables ImportPaths(const v1::StartedScript& script, bool has_grants, const Runtime& runtime);

}  // namespace deft::sandbox
