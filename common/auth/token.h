// Bearer tokens: JWTs signed with ES256.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/time/time.h>

#include "common/auth/caller.h"
#include "common/base/lru_cache.h"
#include "common/base/status.h"
#include "common/crypto/keys.h"
#include "deft/v1/config.pb.h"

namespace deft {

inline constexpr std::string_view kDefaultAudience = "deft";

// Each service's name is the audience of the agent's tokens for it. The agent's is their issuer.
inline constexpr std::string_view kAgentName = "deft-agent";
inline constexpr std::string_view kRegistryName = "deft-registry";
inline constexpr std::string_view kSandboxName = "deft-sandbox";

// INVALID_ARGUMENT: the tenant or the user is not 1 to 255 bytes of printable UTF-8.
Status CheckIdentity(const Caller& caller);

std::string MintToken(const Caller& caller, std::string_view issuer, std::string_view audience,
                      absl::Time expiry, const SigningKey& key);

// The tenant that a client's own token names. Nothing is verified.
StatusOr<std::string> ClaimedTenant(const std::string& token);

// Turns tokens into callers. Thread-safe.
class TokenVerifier {
 public:
  // Accepts the configured issuers' tokens and, unless `service` is the agent itself, the agent's
  // tokens for `service`. The sandbox accepts the registry's too.
  static StatusOr<std::unique_ptr<TokenVerifier>> Create(const v1::AuthConfig& config,
                                                         std::string_view service);

  // UNAUTHENTICATED: the message says what is wrong with the token.
  StatusOr<Caller> Verify(const std::string& token, absl::Time now) const;

 private:
  struct IssuerKey {
    std::string issuer;
    std::string audience;
    std::string pem;
    bool is_service = false;
  };
  struct Verified {
    Caller caller;
    absl::Time not_before;
    absl::Time expiry;
  };

  StatusOr<Verified> Decode(const std::string& token) const;

  std::vector<IssuerKey> keys_;
  // A client sends one token many times, and checking its signature costs more than most calls.
  mutable LruCache<Verified> verified_{10'000};
};

}  // namespace deft
