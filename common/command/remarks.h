#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/clients/sandbox_client.h"

namespace deft {

// What a model or a person should know of a command beside its output: what the sandbox cut, ended
// or refused. Each is a sentence without its full stop.
std::vector<std::string> RemarksOn(const ExecutedCommand& executed, std::string_view its_stderr);

}  // namespace deft
