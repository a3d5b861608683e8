#pragma once

#include <memory>
#include <string>

#include "agent_service/store/store.h"
#include "common/async/workers.h"
#include "common/config/tenants.h"
#include "common/storage/database.h"

namespace deft::agent {

// The Store in `database`, as the process named `replica` uses it. Fails as UpgradeFormat does.
StatusOr<std::unique_ptr<Store>> OpenStore(std::unique_ptr<Database> database, std::string replica,
                                           Tenants tenants, Workers& disk);

}  // namespace deft::agent
