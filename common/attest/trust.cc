#include "common/attest/trust.h"

#include <algorithm>
#include <utility>

#include "common/attest/release.h"
#include "common/base/text.h"

namespace deft {

StatusOr<KeySet> LoadTrustedKeys(const v1::TrustConfig& config,
                                 const google::protobuf::RepeatedPtrField<std::string>& files) {
  for (const std::string& id : config.revoked_key_ids())
    RETURN_IF_ERROR(Annotate(CheckKeyId(id), "trust.revoked_key_ids"));
  ASSIGN_OR_RETURN(KeySet keys, LoadKeySet(files));
  std::erase_if(keys, [&](const PublicKey& key) {
    return std::ranges::count(config.revoked_key_ids(), key.id()) > 0;
  });
  return keys;
}

StatusOr<Trust> Trust::Load(const v1::TrustConfig& config) {
  Trust trust;
  ASSIGN_OR_RETURN(trust.registry, LoadTrustedKeys(config, config.registry_key_files()));
  for (const v1::PublisherTrust& rule : config.publishers()) {
    if (rule.key_files().empty())
      return InvalidArgument("each of trust.publishers needs key_files");
    if (!rule.namespace_().empty())
      RETURN_IF_ERROR(Annotate(CheckNamespace(rule.namespace_()), "trust.publishers"));
    ASSIGN_OR_RETURN(KeySet keys, LoadTrustedKeys(config, rule.key_files()));
    trust.publishers.push_back({rule.tenant(), rule.namespace_(), std::move(keys)});
  }
  return trust;
}

Status CheckKeyId(std::string_view id) {
  if (Digest::Parse(fmt::format("{}{}", Digest::kPrefix, id)).ok()) return OkStatus();
  return InvalidArgument("{} is not a key's ID, which is 64 lower-case hex digits", Quote(id));
}

}  // namespace deft
