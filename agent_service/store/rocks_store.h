#pragma once

#include <memory>

#include "agent_service/store/store.h"
#include "common/base/host_file.h"

namespace deft::agent {

// The Store of a single agent service, on RocksDB in `folder`.
StatusOr<std::unique_ptr<Store>> OpenRocksStore(const fs::path& folder);

}  // namespace deft::agent
