#pragma once

#include <memory>
#include <string>

#include "agent_service/loop/tool.h"

namespace deft::agent {

// Keeps the model's plan, as TodosChanged events.
std::shared_ptr<const Tool> MakeWriteTodosTool();

// A line for each step, such as "- [in_progress] Read the data".
std::string ListTodos(const v1::TodosChanged& plan);

}  // namespace deft::agent
