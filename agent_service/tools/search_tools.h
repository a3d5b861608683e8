// The tools that find files. They list links, and follow only those on the way to `path`.
#pragma once

#include <memory>

#include "agent_service/loop/tool.h"

namespace deft::agent {

std::shared_ptr<const Tool> MakeLsTool();
std::shared_ptr<const Tool> MakeGlobTool();
std::shared_ptr<const Tool> MakeGrepTool();

}  // namespace deft::agent
