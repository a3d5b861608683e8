#pragma once

#include <memory>

#include "agent_service/tools/shell.h"

namespace deft::agent {

std::shared_ptr<const Tool> MakeExecuteTool(const Shell& shell);

}  // namespace deft::agent
