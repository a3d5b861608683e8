#pragma once

#include "common/base/status.h"
#include "deft/v1/sandbox.pb.h"

namespace deft::sandbox {

// `command`, checked for its form and with its workspace filled in.
//
// INVALID_ARGUMENT: the message names the field.
StatusOr<v1::Command> CompleteCommand(v1::Command command);

}  // namespace deft::sandbox
