#pragma once

#include <absl/time/time.h>

#include "common/base/status.h"
#include "deft/v1/sandbox.pb.h"

namespace deft::sandbox {

// `command` with every default filled in. What the service cannot honour, it refuses.
//
// INVALID_ARGUMENT: the message names the field.
StatusOr<v1::Command> CompleteCommand(v1::Command command, absl::Duration max_timeout);

}  // namespace deft::sandbox
