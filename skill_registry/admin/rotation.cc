#include "skill_registry/admin/rotation.h"

#include <algorithm>
#include <utility>

#include "common/attest/release.h"
#include "common/attest/statement.h"
#include "common/base/proto.h"
#include "skill_registry/lifecycle/transitions.h"

namespace deft::registry {
namespace {

// The last signer's signature stays too, for verifiers that have cached what it signed.
Status Resign(v1::Envelope& envelope, const v1::SkillVersion& version,
              const std::string& last_signer, const SigningKey& key, const KeySet& trusted) {
  if (const Status vouched = CheckSignature(envelope, trusted); !vouched.ok()) {
    return FailedPrecondition(
        "the signing key has changed, and {} cannot be signed again: {}. List the old public key "
        "in trust.registry_key_files",
        NameOf(version), MessageOf(vouched));
  }
  EraseIf(*envelope.mutable_signatures(), [&](const v1::Signature& signature) {
    return signature.keyid() != last_signer &&
           std::ranges::count(version.publisher_key_ids(), signature.keyid()) == 0;
  });
  AddSignature(envelope, key);
  return OkStatus();
}

}  // namespace

Status RotateKey(Transaction& transaction, const SigningKey& key, const KeySet& trusted) {
  const std::string& signer = key.public_key().id();
  ASSIGN_OR_RETURN(const auto stored, transaction.Get(SignerKey()));
  if (stored == signer) return OkStatus();
  const std::string last_signer = stored.value_or("");
  ASSIGN_OR_RETURN(const std::vector<NamespaceId> ids, ListNamespaces(transaction));
  for (const NamespaceId& id : ids) {
    ASSIGN_OR_RETURN(NamespaceWriter space, NamespaceWriter::Lock(transaction, id, {}));
    std::vector<v1::SkillVersion> released;
    RETURN_IF_ERROR(space.ForEachVersion([&](v1::SkillVersion version) {
      if (version.has_review()) released.push_back(std::move(version));
      return true;
    }));
    for (v1::SkillVersion& version : released) {
      RETURN_IF_ERROR(Resign(*version.mutable_release(), version, last_signer, key, trusted));
      RETURN_IF_ERROR(Resign(*version.mutable_review(), version, last_signer, key, trusted));
      RETURN_IF_ERROR(SaveResigned(space, version));
    }
    RETURN_IF_ERROR(space.Log("rotate-key", nullptr, fmt::format("{} to {}", last_signer, signer)));
  }
  return transaction.Put(SignerKey(), signer);
}

}  // namespace deft::registry
