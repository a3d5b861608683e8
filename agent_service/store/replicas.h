// How the database holds replicas' leases and lists their work. The contracts are those of Store.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "agent_service/store/store.h"
#include "common/storage/database.h"

namespace deft::agent::stored {

StatusOr<bool> RenewLease(Database& database, const std::string& replica, absl::Duration timeout);
Status EndLease(Database& database, const std::string& replica);

// The others that hold their lease. The rest lose their transactions, which may have locks, and are
// forgotten in time.
StatusOr<std::set<std::string>> FindLiveReplicas(Database& database, const std::string& self);

// `table` is the prefix of one that holds WorkRecords.
StatusOr<std::vector<Work>> ListWork(const DatabaseReader& reader, const std::string& table);

}  // namespace deft::agent::stored
