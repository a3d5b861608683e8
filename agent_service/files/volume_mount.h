#pragma once

#include <memory>

#include "agent_service/files/mount.h"
#include "agent_service/store/store.h"
#include "common/async/workers.h"

namespace deft::agent {

// A volume of the store. A command is sent only what it may read, and gets read-only what it may
// not write without approval.
std::shared_ptr<const Mount> MakeVolumeMount(VolumeKey volume, bool in_shell, Store& store,
                                             Workers& bulk);

}  // namespace deft::agent
