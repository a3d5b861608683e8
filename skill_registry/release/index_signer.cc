#include "skill_registry/release/index_signer.h"

#include "common/attest/index.h"
#include "common/base/proto.h"

namespace deft::registry {

StatusOr<std::shared_ptr<const SignedIndex>> IndexSigner::Current(const NamespaceId& id,
                                                                  absl::Time now) {
  const std::string key = Key({id.tenant, id.name});
  ASSIGN_OR_RETURN(const uint64_t sequence, store_.SequenceOf(id));
  if (const auto kept = signed_.Find(key);
      kept && (*kept)->sequence >= sequence && now < (*kept)->renew_time) {
    return *kept;
  }

  ASSIGN_OR_RETURN(v1::Index index, store_.ReadIndex(id));
  *index.mutable_expire_time() = ToProto(now + lifetime_);
  v1::Envelope envelope = SignIndex(index, key_);
  std::string etag(Digest::Of(envelope.signatures(0).sig()).hex());
  auto fresh = std::make_shared<const SignedIndex>(
      SignedIndex{std::move(envelope), std::move(etag), index.sequence(), now + lifetime_ / 2});
  signed_.Put(key, fresh);
  return fresh;
}

}  // namespace deft::registry
