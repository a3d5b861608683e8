// The keys of a development installation, in DEFT_DIR, and the tokens that it issues itself.
#pragma once

#include <string>
#include <string_view>

#include "common/auth/caller.h"
#include "common/base/status.h"

namespace deft::cli {

inline constexpr std::string_view kDevIssuer = "deft-dev";
inline constexpr std::string_view kDevName = "dev";  // Both the tenant and the user.

// `owner` is "issuer", "agent", "registry" or "sandbox".
std::string PrivateKeyPath(std::string_view owner);
std::string PublicKeyPath(std::string_view owner);

// Creates whichever keys are missing.
Status EnsureDevKeys();

// Good for 30 days.
StatusOr<std::string> MintDevToken(const Caller& caller);

}  // namespace deft::cli
