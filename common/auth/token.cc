#include "common/auth/token.h"

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <optional>

#include <jwt.h>

#include "common/base/json.h"
#include "common/base/text.h"

namespace deft {
namespace {

using Jwt = std::unique_ptr<jwt_t, decltype(&jwt_free)>;

// How far another machine's clock may be ahead of ours.
constexpr absl::Duration kClockSkew = absl::Seconds(30);

std::string TakeString(char* allocated) {
  const std::unique_ptr<char, decltype(&std::free)> owned(allocated, std::free);
  CHECK(owned != nullptr);
  return owned.get();
}

const unsigned char* Bytes(const std::string& pem) {
  return reinterpret_cast<const unsigned char*>(pem.data());
}

// The token's claims, if this key signed it.
std::optional<json::value> ClaimsSignedBy(const std::string& token, const std::string& pem) {
  jwt_t* decoded = nullptr;
  if (jwt_decode(&decoded, token.c_str(), Bytes(pem), static_cast<int>(pem.size())) != 0) {
    return std::nullopt;
  }
  const Jwt jwt(decoded, jwt_free);
  // libjwt trusts the token's own header, and would take the public key for an HMAC secret.
  if (jwt_get_alg(jwt.get()) != JWT_ALG_ES256) return std::nullopt;
  StatusOr<json::value> claims = ParseJson(TakeString(jwt_get_grants_json(jwt.get(), nullptr)));
  return claims.ok() ? std::optional(*std::move(claims)) : std::nullopt;
}

// A claim that may be one string or a list of them.
std::vector<std::string> Strings(const json::value& claim) {
  std::vector<std::string> strings;
  if (claim.is_string()) strings.emplace_back(StringOf(claim));
  for (const json::value& item : ArrayOf(claim)) strings.emplace_back(StringOf(item));
  return strings;
}

absl::Time TimeOf(const json::value& claim) {
  return absl::UnixEpoch() + absl::Seconds(claim.is_number() ? claim.to_number<double>() : 0.0);
}

}  // namespace

Status CheckIdentity(const Caller& caller) {
  for (const auto& [what, name] : {std::pair("tenant", caller.tenant), {"user", caller.user}}) {
    if (name.empty() || name.size() > 255 || FindInvalidUtf8(name) || HasControlCharacter(name)) {
      return InvalidArgument("the {} {} is not 1 to 255 bytes of printable text", what,
                             Quote(name));
    }
  }
  return OkStatus();
}

std::string MintToken(const Caller& caller, std::string_view issuer, std::string_view audience,
                      absl::Time expiry, const SigningKey& key) {
  const json::object claims = {{"iss", issuer},
                               {"aud", audience},
                               {"exp", absl::ToUnixSeconds(expiry)},
                               {"sub", caller.user},
                               {"tenant", caller.tenant},
                               {"roles", json::array(caller.roles.begin(), caller.roles.end())}};
  const std::string pem = key.ToPem(RevealSecret());
  jwt_t* created = nullptr;
  CHECK(jwt_new(&created) == 0);
  const Jwt jwt(created, jwt_free);
  CHECK(jwt_add_grants_json(jwt.get(), json::serialize(claims).c_str()) == 0);
  CHECK(jwt_set_alg(jwt.get(), JWT_ALG_ES256, Bytes(pem), static_cast<int>(pem.size())) == 0);
  return TakeString(jwt_encode_str(jwt.get()));
}

StatusOr<std::string> ClaimedTenant(const std::string& token) {
  jwt_t* decoded = nullptr;
  const int error = jwt_decode(&decoded, token.c_str(), nullptr, 0);
  const Jwt jwt(decoded, jwt_free);
  const char* tenant = error == 0 ? jwt_get_grant(jwt.get(), "tenant") : nullptr;
  if (tenant == nullptr) return Unauthenticated("the token is not a JWT that names a tenant");
  return tenant;
}

StatusOr<std::unique_ptr<TokenVerifier>> TokenVerifier::Create(const v1::AuthConfig& config,
                                                               std::string_view service) {
  auto verifier = std::make_unique<TokenVerifier>();
  for (const v1::IssuerConfig& issuer : config.issuers()) {
    ASSIGN_OR_RETURN(const KeySet keys, LoadKeySet(issuer.key_files()));
    if (issuer.issuer().empty() || keys.empty()) {
      return InvalidArgument("each of auth.issuers needs an issuer and key_files");
    }
    const std::string audience(issuer.audience().empty() ? kDefaultAudience : issuer.audience());
    for (const PublicKey& key : keys) {
      verifier->keys_.push_back({issuer.issuer(), audience, key.ToPem()});
    }
  }
  if (service != kAgentName) {
    ASSIGN_OR_RETURN(const KeySet keys, LoadKeySet(config.agent_key_files()));
    for (const PublicKey& key : keys) {
      verifier->keys_.push_back({std::string(kAgentName), std::string(service), key.ToPem(), true});
    }
  }
  if (service == kSandboxName) {
    ASSIGN_OR_RETURN(const KeySet keys, LoadKeySet(config.registry_key_files()));
    for (const PublicKey& key : keys)
      verifier->keys_.push_back(
          {std::string(kRegistryName), std::string(service), key.ToPem(), true});
  }
  if (verifier->keys_.empty()) {
    return InvalidArgument("auth.issuers is empty, so nobody could call {}", service);
  }
  return verifier;
}

StatusOr<Caller> TokenVerifier::Verify(const std::string& token, absl::Time now) const {
  std::optional<Verified> verified = verified_.Find(token);
  if (!verified) {
    ASSIGN_OR_RETURN(verified, Decode(token));
    verified_.Put(token, *verified);
  }
  if (now >= verified->expiry) return Unauthenticated("the token has expired");
  if (now + kClockSkew < verified->not_before) return Unauthenticated("the token is not valid yet");
  return std::move(verified->caller);
}

StatusOr<TokenVerifier::Verified> TokenVerifier::Decode(const std::string& token) const {
  Status refusal = Unauthenticated("the token is not an ES256 JWT signed by a trusted issuer");
  for (const IssuerKey& key : keys_) {
    const std::optional<json::value> claims = ClaimsSignedBy(token, key.pem);
    if (!claims || StringOf(Member(*claims, "iss")) != key.issuer) continue;
    if (std::ranges::count(Strings(Member(*claims, "aud")), key.audience) == 0) {
      refusal = Unauthenticated("the token's audience is not {}", key.audience);
      continue;
    }
    if (!Member(*claims, "exp").is_number())
      return Unauthenticated("the token has no expiry (exp)");

    Caller caller{.tenant = std::string(StringOf(Member(*claims, "tenant"))),
                  .user = std::string(StringOf(Member(*claims, "sub"))),
                  .roles = Strings(Member(*claims, "roles")),
                  .via_agent = key.is_service && key.issuer == kAgentName,
                  .via_registry = key.is_service && key.issuer == kRegistryName};
    if (const Status named = CheckIdentity(caller); !named.ok()) {
      return Unauthenticated("the token needs the claims tenant and sub: {}", MessageOf(named));
    }
    return Verified{std::move(caller), TimeOf(Member(*claims, "nbf")),
                    TimeOf(Member(*claims, "exp"))};
  }
  return refusal;
}

}  // namespace deft
