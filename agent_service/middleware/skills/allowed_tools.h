#pragma once

#include <string_view>

#include "deft/v1/events.pb.h"

namespace deft::agent {

// Whether `entry`, one item of a skill's `allowed-tools`, lets `call` be made. docs/skills.md gives
// the forms.
bool AllowsCall(std::string_view entry, const v1::ToolCall& call);

}  // namespace deft::agent
