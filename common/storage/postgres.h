#pragma once

#include <memory>
#include <string>

#include "common/storage/database.h"

namespace deft {

// Opens the table `deft_records` in the database that `url`, a libpq connection string, names, or
// creates it. It keeps a connection for each thread that has used it at once.
//
// Its sessions bear this process's ProcessName.
//
// INVALID_ARGUMENT: `url` is malformed.
// UNAVAILABLE: the server cannot be reached, or refuses.
StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& url);

}  // namespace deft
