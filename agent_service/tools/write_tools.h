// The tools that change files.
#pragma once

#include <memory>

#include "agent_service/loop/tool.h"

namespace deft::agent {

std::shared_ptr<const Tool> MakeWriteFileTool();
std::shared_ptr<const Tool> MakeEditFileTool();
std::shared_ptr<const Tool> MakeDeleteTool();

}  // namespace deft::agent
