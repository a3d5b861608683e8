#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "common/auth/caller.h"
#include "common/base/status.h"
#include "common/config/reserved_names.h"

namespace deft::agent {

struct ThreadKey {
  friend auto operator<=>(const ThreadKey&, const ThreadKey&) = default;

  std::string tenant;
  std::string user;
  std::string id;
};

// False for the threads in which Deft itself runs an agent for a user.
inline bool IsConversation(std::string_view thread_id) {
  return thread_id != kConsolidationThread && !thread_id.starts_with(kTrialThreadPrefix);
}

// INVALID_ARGUMENT: a caller may not give a `what`, such as "thread", that ID.
Status CheckId(std::string_view id, std::string_view what);

// The one place where a request's thread ID meets the caller's identity. Fails as CheckId does.
StatusOr<ThreadKey> ThreadOf(const Caller& caller, const std::string& thread_id);

}  // namespace deft::agent
