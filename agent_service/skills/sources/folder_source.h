#pragma once

#include <memory>

#include "agent_service/skills/sources/source.h"
#include "common/base/host_file.h"

namespace deft::agent {

// A "dir:" source. Each run reads and hashes the folder, and keeps those bytes whatever happens to
// it afterwards.
std::unique_ptr<const SkillSource> MakeFolderSource(fs::path folder);

}  // namespace deft::agent
