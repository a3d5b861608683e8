#pragma once

#include <memory>

#include "common/base/host_file.h"
#include "common/storage/database.h"

namespace deft {

// Opens the RocksDB in `folder`, or creates it.
//
// FAILED_PRECONDITION: it cannot be opened, as when another process has it open.
StatusOr<std::unique_ptr<Database>> OpenRocks(const fs::path& folder);

}  // namespace deft
