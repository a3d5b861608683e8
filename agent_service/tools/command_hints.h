#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "agent_service/files/file_tree.h"

namespace deft::agent {

// Skills write their paths as "scripts/run.py", and models copy that into a shell that starts in
// /workspace. For each relative path that a command's `output` complains of, and that is not there
// but is in one of `skill_folders`, this says where it is. May block.
std::vector<std::string> PathHints(const FileTree& files,
                                   const std::vector<std::string>& skill_folders,
                                   std::string_view output);

}  // namespace deft::agent
