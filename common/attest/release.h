#pragma once

#include <string>
#include <string_view>
#include <utility>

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

v1::Envelope SignRelease(const v1::Release& release, const SigningKey& key);

// A release statement that a trusted key signed. Whether it still stands is for an index to say.
class VerifiedRelease {
 public:
  // PERMISSION_DENIED: no trusted key signed it.
  static StatusOr<VerifiedRelease> Verify(v1::Envelope envelope, const KeySet& trusted);

  const v1::Release& statement() const { return statement_; }
  const v1::Envelope& envelope() const { return envelope_; }

 private:
  VerifiedRelease(v1::Release statement, v1::Envelope envelope)
      : statement_(std::move(statement)), envelope_(std::move(envelope)) {}

  v1::Release statement_;
  v1::Envelope envelope_;
};

}  // namespace deft
