#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "common/base/status.h"

namespace deft {

// With no role, a caller may run agents and read skills.
inline constexpr std::string_view kPublisherRole = "publisher";  // The tenant's namespaces.
inline constexpr std::string_view kPlatformAdminRole = "platform-admin";  // The namespace `system`.
inline constexpr std::string_view kExecutorRole = "executor";  // The sandbox, without an agent.

// Who is calling. It comes from a verified token, and from nowhere else.
struct Caller {
  // PERMISSION_DENIED: the caller lacks `role`, which `action` takes.
  Status Require(std::string_view role, std::string_view action) const {
    if (std::ranges::count(roles, role) > 0) return OkStatus();
    return PermissionDenied("{} takes the role {}, which this token lacks", action, role);
  }

  std::string tenant;
  std::string user;
  std::vector<std::string> roles;
  // The token is the agent service's own, and it acts for this user.
  bool via_agent = false;
};

}  // namespace deft
