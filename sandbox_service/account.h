#pragma once

#include <string>

#include "common/base/status.h"

namespace deft::sandbox {

// If this process is root, makes it the account `user` for good, so that neither it nor any jail
// owns the host's files. Call it before any thread starts.
Status LeaveRoot(const std::string& user);

}  // namespace deft::sandbox
