#include "cli/dev/identity.h"

#include <absl/time/clock.h>

#include "cli/client.h"
#include "common/auth/token.h"
#include "common/crypto/keys.h"

namespace deft::cli {

std::string PrivateKeyPath(std::string_view owner) {
  return DeftDir() / "keys" / fmt::format("{}.key", owner);
}

std::string PublicKeyPath(std::string_view owner) {
  return DeftDir() / "keys" / fmt::format("{}.pub", owner);
}

Status EnsureDevKeys() {
  RETURN_IF_ERROR(MakeHostFolder(DeftDir() / "keys"));
  for (const std::string_view owner : {"issuer", "agent", "registry", "sandbox"}) {
    StatusOr<SigningKey> key = SigningKey::Load(PrivateKeyPath(owner));
    if (absl::IsNotFound(key.status())) {
      key = SigningKey::Generate();
      RETURN_IF_ERROR(ReplaceHostFile(PrivateKeyPath(owner), key->ToPem(RevealSecret()), 0600));
    }
    RETURN_IF_ERROR(key.status());
    RETURN_IF_ERROR(ReplaceHostFile(PublicKeyPath(owner), key->public_key().ToPem()));
  }
  return OkStatus();
}

StatusOr<std::string> MintDevToken(const Caller& caller) {
  RETURN_IF_ERROR(CheckIdentity(caller));
  const StatusOr<SigningKey> key = SigningKey::Load(PrivateKeyPath("issuer"));
  if (absl::IsNotFound(key.status())) {
    return NotFound("{} has no development keys: start `deft dev` first", DeftDir().string());
  }
  RETURN_IF_ERROR(key.status());
  return MintToken(caller, kDevIssuer, kDefaultAudience, absl::Now() + absl::Hours(24 * 30), *key);
}

}  // namespace deft::cli
