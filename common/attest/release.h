#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "common/attest/trust.h"
#include "common/base/status.h"
#include "common/crypto/digest.h"
#include "common/crypto/keys.h"
#include "deft/v1/attestation.pb.h"

namespace deft {

// The namespace that the platform maintains and every tenant may read.
inline constexpr std::string_view kSystemNamespace = "system";

// The tenant that owns the namespace which `tenant` knows as `name`.
std::string NamespaceOwner(std::string_view tenant, std::string_view name);

// INVALID_ARGUMENT: `name` is not 1 to 63 lower-case letters, digits and hyphens.
Status CheckNamespace(std::string_view name);

// "team/pdf@1.2.0".
std::string VersionName(const v1::Release& release);

// With no signature yet. The same release always has the same payload, so a publisher can make it
// for themselves, and need not take the registry's word for what they sign.
v1::Envelope ReleaseStatement(const v1::Release& release);

v1::Envelope SignReview(const v1::Review& review, const SigningKey& key);

// PERMISSION_DENIED: no trusted key signed it, or it is not the review of `release`.
StatusOr<v1::Review> VerifyReview(const v1::Envelope& envelope, const v1::Release& release,
                                  const KeySet& trusted);

// A release statement that a trusted key signed. Whether it still stands is for an index to say.
class VerifiedRelease {
 public:
  // PERMISSION_DENIED: no trusted registry signed it, or no publisher that `trust` asks for.
  static StatusOr<VerifiedRelease> Verify(v1::Envelope envelope, const Trust& trust);

  const v1::Release& statement() const { return statement_; }
  const v1::Envelope& envelope() const { return envelope_; }

 private:
  VerifiedRelease(v1::Release statement, v1::Envelope envelope)
      : statement_(std::move(statement)), envelope_(std::move(envelope)) {}

  v1::Release statement_;
  v1::Envelope envelope_;
};

}  // namespace deft
