#pragma once

#include <memory>
#include <vector>

#include "agent_service/files/mount.h"
#include "agent_service/store/store.h"
#include "common/async/workers.h"

namespace deft::agent {

// The mounts that every agent has: /workspace for the thread, and /draft-skills and /memories for
// its user. With an empty thread ID there is no /workspace.
std::vector<std::unique_ptr<const Mount>> StandardMounts(const ThreadKey& thread, Store& store,
                                                         Workers& disk);

// INVALID_ARGUMENT: the absolute `path` is not below one of them.
Status CheckInStandardMount(std::string_view path);

}  // namespace deft::agent
