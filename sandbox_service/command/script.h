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

}  // namespace deft::sandbox
